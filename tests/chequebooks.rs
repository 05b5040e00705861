//! Chequebooks in the contract and its client, judged by the balances on a real chain.

mod cheats;
mod money;
mod random;
mod shortfalls;
pub(crate) mod version_3;

use toolbooth_client::{Error, ShortfallsPaid, Signer};
use toolbooth_protocol::{
    Amount, Cheque, ChequeClaim, Chequebook, ChequebookId, Deposit, Hash, Revision, ToolError,
    ToolId,
};

use crate::support::{World, eventually, get, tokens};

/// A chequebook, with the key that signs its cheques.
#[derive(Clone)]
pub(crate) struct OpenChequebook {
    pub(crate) id: ChequebookId,
    pub(crate) session: Signer,
}

impl OpenChequebook {
    pub(crate) async fn open(world: &World, payer: &Signer, deposit: Deposit) -> Self {
        let session = Signer::random().unwrap();
        let opened =
            world.registry.open_chequebook(payer, session.session_key(), deposit, |_| Ok(()));
        Self { id: opened.await.unwrap().chequebook.id, session }
    }

    /// A claim of all that a new cheque allows.
    pub(crate) fn claim(
        &self,
        world: &World,
        tool: ToolId,
        amount: Amount,
        calls: u64,
    ) -> ChequeClaim {
        let (chequebook, revision, memo) = (self.id, Revision::FIRST, Hash([7; 32]));
        let cheque = Cheque { chequebook, tool, revision, amount, calls, memo };
        ChequeClaim { cheque: world.registry.sign_cheque(&self.session, cheque), amount, calls }
    }

    pub(crate) async fn state(&self, world: &World) -> Chequebook {
        world.view().await.chequebook(self.id).await.unwrap().unwrap()
    }
}

pub(crate) fn deposit(balance: &str, bond: &str) -> Deposit {
    Deposit { balance: tokens(balance), bond: tokens(bond) }
}

/// Has `signer` send `claims`. Returns the reasons for those that were skipped.
pub(crate) async fn cash(world: &World, signer: &Signer, claims: &[ChequeClaim]) -> Vec<ToolError> {
    let claimed = world.registry.claim_cheques(signer, claims).await.unwrap();
    claimed.skipped.into_iter().map(|(.., reason)| reason).collect()
}

/// Has `payer` pay these shortfalls, and optionally `reclaim`.
pub(crate) async fn pay_shortfalls(
    world: &World,
    payer: &Signer,
    id: ChequebookId,
    most: &[(ToolId, Amount)],
    reclaim: bool,
) -> Result<ShortfallsPaid, Error> {
    world.registry.pay_shortfalls(payer, id, most, reclaim, |_| Ok(())).await
}

/// What a chequebook owes, starting with the tool that bounced last.
pub(crate) async fn owed(world: &World, id: ChequebookId) -> Vec<(ToolId, Amount)> {
    let shortfalls = world.view().await.shortfalls(id).await.unwrap();
    shortfalls.iter().map(|it| (it.tool, it.amount)).collect()
}

/// Indexes all that has happened, and audits that. Returns the indexer and its URL.
pub(crate) async fn audited_indexer(world: &World) -> (crate::support::Service, String) {
    let database = format!("sqlite://{}/audited.sqlite", world.cli.folder().display());
    let mut indexer =
        world.cli.spawn(&["index", "--database", &database, "--listen", "127.0.0.1:0"]);
    let url = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();
    let (last, status) =
        (world.view().await.info().await.unwrap().log.sequence, format!("{url}/v1/status"));
    eventually("all is indexed", async || {
        get(&status).await.filter(|it| it["sequence"].as_u64() >= Some(last))
    })
    .await;
    let report = toolbooth_indexer::audit(&database, &world.registry).await.unwrap();
    assert_eq!(report.differences, [""; 0]);
    (indexer, url)
}
