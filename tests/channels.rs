//! Payment channels in the contract and its client, judged by the balances on a real chain.

mod closing;
mod money;
mod random;
mod refusals;
mod version_1;

use toolbooth_client::{Error, Signer};
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelId, Claim, Hash, Revision, ToolError, ToolState, Voucher,
    limits,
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
async fn settle(world: &World, claims: &[Claim]) {
    assert_eq!(world.registry.claim(&world.creator, claims).await.unwrap().skipped, []);
}

/// What `work` adds to each balance.
async fn gains<const N: usize>(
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

/// The contract holds exactly its open deposits and its credits. Returns the two sums.
async fn assert_solvent(world: &World) -> (Amount, Amount) {
    let view = world.view().await;
    let held = view.channel_totals().await.unwrap().held;
    let credits = view.info().await.unwrap().totals.credits;
    let channels = view.channels().await.unwrap();
    assert_eq!(channels.iter().map(|channel| channel.balance().0).sum::<u128>(), held.0);
    assert_eq!(world.balance(world.registry.address()).await, held.0 + credits.0);
    (held, credits)
}

async fn seal(world: &World, blocks: u32) {
    for _ in 0..blocks {
        world.node.seal(true, None).await;
    }
}

pub(crate) async fn wait_out_the_delay(world: &World) {
    world.node.advance_time(world.registry.config().close_delay).await;
    seal(world, limits::CLOSE_DELAY_BLOCKS).await;
}

#[track_caller]
fn refusal(outcome: Result<impl Sized, Error>) -> ToolError {
    match outcome.map(drop) {
        Err(Error::Refused(reason)) => reason,
        other => panic!("expected a refusal: {other:?}"),
    }
}
