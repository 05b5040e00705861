//! What the operator can see and claim of chequebooks' debts, from outside the running gateway.

use std::collections::HashSet;

use serde::Serialize;
use toolbooth_client::{Registry, Signer, View};
use toolbooth_protocol::{Address, Amount, ChequebookId, ToolId};

use crate::{
    claims::send_cheques,
    error::{Error, Result},
    folder::Folder,
    ledger::{ChequeCharges, Database},
};

/// What one chequebook has bought of one tool.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChequeReport {
    /// The chequebook.
    pub chequebook_id: ChequebookId,
    /// The tool.
    pub tool_id: ToolId,
    /// The chequebook's payer.
    pub payer: Address,
    /// Whether it has been reclaimed or has bounced, so that nothing more can be claimed.
    pub closed: bool,
    /// Calls charged.
    pub calls: u64,
    /// What those calls cost.
    pub charged: Amount,
    /// What the chain has paid out.
    pub claimed: Amount,
}

impl ChequeReport {
    pub(super) fn new(charges: &ChequeCharges, closed: bool) -> Self {
        Self {
            chequebook_id: charges.id,
            tool_id: charges.tool,
            payer: charges.payer,
            closed,
            calls: charges.charged.calls,
            charged: charges.charged.amount,
            claimed: charges.claimed,
        }
    }
}

impl Folder {
    /// Claims now all that chequebooks owe, whatever that costs. `signer` owns or operates their
    /// tools. Returns those for which something was sent.
    pub async fn claim_cheques(
        &self,
        registry: &Registry,
        signer: &Signer,
    ) -> Result<Vec<ChequeReport>> {
        self.claim_cheques_for(registry, signer, None).await
    }

    /// The same, for only one `tool` if that is given.
    pub(super) async fn claim_cheques_for(
        &self,
        registry: &Registry,
        signer: &Signer,
        tool: Option<ToolId>,
    ) -> Result<Vec<ChequeReport>> {
        let mut open = self.open_cheques(registry).await?;
        open.retain(|charges| tool.is_none_or(|tool| tool == charges.tool));
        let open = update_cheques(&registry.finalized().await?, open).await?;
        let owing = open
            .into_iter()
            .filter_map(|(it, closed)| it.claim().filter(|_| !closed).map(|claim| (it, claim)));
        let (owing, claims): (Vec<_>, Vec<_>) = owing.unzip();
        if claims.is_empty() {
            return Ok(Vec::new());
        }

        let (fees, refused) = send_cheques(registry, signer, &claims).await;
        let mut ledger = Database::open(&self.ledger_path(registry)).await?;
        ledger.note_fees(&fees).await.unwrap_or_else(super::unnoted);
        if let Some((_, reason)) = refused?.pop() {
            return Err(Error::refused(reason));
        }
        let mut reports = Vec::new();
        for (charges, closed) in update_cheques(&registry.finalized().await?, owing).await? {
            ledger.note_cheque_claim(&charges, closed).await.unwrap_or_else(super::unnoted);
            reports.push(ChequeReport::new(&charges, closed));
        }
        ledger.close().await.map(|()| reports)
    }

    pub(super) async fn open_cheques(&self, registry: &Registry) -> Result<Vec<ChequeCharges>> {
        let path = self.ledger_path(registry);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let mut ledger = Database::open(&path).await?;
        let open = ledger.open_cheques().await?;
        ledger.close().await.map(|()| open)
    }
}

/// Brings copies of some accounts up to `view`, each with whether nothing more can be claimed.
pub(crate) async fn update_cheques(
    view: &View,
    accounts: Vec<ChequeCharges>,
) -> Result<Vec<(ChequeCharges, bool)>> {
    if accounts.is_empty() {
        return Ok(Vec::new());
    }
    let keys = Vec::from_iter(accounts.iter().map(ChequeCharges::key));
    let (totals, chequebooks) = tokio::try_join!(view.cheque_totals(&keys), view.chequebooks())?;
    let live = HashSet::<_>::from_iter(chequebooks.iter().filter(|it| !it.bounced).map(|it| it.id));
    let update = |(mut charges, total): (ChequeCharges, _)| {
        charges.observe(total);
        // A node that is behind has not heard of the chequebook yet.
        let closed = !live.contains(&charges.id) && charges.seen_at <= view.block().number;
        (charges, closed)
    };
    Ok(accounts.into_iter().zip(totals).map(update).collect())
}
