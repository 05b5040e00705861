//! Payment channels in the contract and its client, judged by the balances on a real chain.

mod closing;
mod money;
mod random;
mod refusals;
mod version_1;
pub(crate) mod version_2;

use toolbooth_client::{Error, Signer};
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelId, Claim, Hash, Revision, ToolError, ToolState, Voucher,
};

use crate::support::World;

/// A channel, with the key that signs its vouchers.
pub(crate) struct OpenChannel<'a> {
    world: &'a World,
    pub(crate) id: ChannelId,
    session: Signer,
}

impl<'a> OpenChannel<'a> {
    pub(crate) async fn open(
        world: &'a World,
        payer: &Signer,
        tool: &ToolState,
        deposit: Amount,
    ) -> Result<Self, Error> {
        let session = Signer::random().unwrap();
        let key = session.session_key();
        let opened = world.registry.open_channel(payer, tool, key, deposit, |_| Ok(())).await?;
        Ok(Self { world, id: opened.channel.id, session })
    }

    /// A claim of all that a new voucher allows.
    pub(crate) fn claim(&self, amount: Amount, calls: u64) -> Claim {
        let (channel, revision, memo) = (self.id, Revision::FIRST, Hash([7; 32]));
        let voucher = Voucher { channel, revision, amount, calls, memo };
        let voucher = self.world.registry.sign_voucher(&self.session, voucher);
        Claim { voucher, amount, calls, close: false }
    }

    pub(crate) fn last_claim(&self, amount: Amount, calls: u64) -> Claim {
        Claim { close: true, ..self.claim(amount, calls) }
    }

    async fn state(&self) -> Option<Channel> {
        self.world.view().await.channel(self.id).await.unwrap()
    }
}

/// Has the creator send `claims`, none of which may be skipped.
pub(crate) async fn settle(world: &World, claims: &[Claim]) {
    assert_eq!(world.registry.claim(&world.creator, claims).await.unwrap().skipped, []);
}

/// What `work` adds to each balance.
pub(crate) async fn gains<const N: usize>(
    world: &World,
    parties: [Address; N],
    work: impl Future<Output = ()>,
) -> [u128; N] {
    let balances = || futures::future::join_all(parties.map(|party| world.balance(party)));
    let before = balances().await;
    work.await;
    let after = balances().await;
    std::array::from_fn(|party| after[party] - before[party])
}

/// The contract holds exactly its float, its open deposits and its credits. Returns the last two.
pub(crate) async fn assert_solvent(world: &World) -> (Amount, Amount) {
    let view = world.view().await;
    let in_channels = view.channel_totals().await.unwrap().held.0;
    let in_chequebooks = view.chequebook_totals().await.unwrap().held.0;
    let credits = view.info().await.unwrap().totals.credits;
    let (channels, chequebooks) =
        (view.channels().await.unwrap(), view.chequebooks().await.unwrap());
    assert_eq!(channels.iter().map(|channel| channel.balance().0).sum::<u128>(), in_channels);
    assert_eq!(chequebooks.iter().map(|it| it.balance.0 + it.bond.0).sum::<u128>(), in_chequebooks);
    let float = world.registry.settings().asset.map_or(0, |asset| asset.float.0);
    let held = in_channels + in_chequebooks;
    assert_eq!(world.balance(world.registry.address()).await, float + held + credits.0);
    (Amount(held), credits)
}

pub(crate) async fn seal(world: &World, blocks: u32) {
    for _ in 0..blocks {
        world.node.seal(true, None).await;
    }
}

pub(crate) async fn wait_out_the_delay(world: &World) {
    world.node.advance_time(world.registry.config().close_delay).await;
    seal(world, world.registry.settings().close_delay_blocks).await;
}

#[track_caller]
pub(crate) fn refusal(outcome: Result<impl Sized, Error>) -> ToolError {
    match outcome.map(drop) {
        Err(Error::Refused(reason)) => reason,
        other => panic!("expected a refusal: {other:?}"),
    }
}
