//! Rating a tool. A rating weighs what its account has paid, so one that cannot count is not sent.

use serde::Serialize;
use serde_json::Map;
use toolbooth_client::{Action, AssetCost};
use toolbooth_protocol::{Amount, Hash, Rating, ToolError, ToolId, limits};

use super::{cache::CachedTool, context::Context, deposit::status, options::CallOptions};
use crate::{
    error::{Error, Result},
    policy::{approver::Question, limits::Category},
    wallet::{
        deposit::{DepositId, Key, Kind, LocalDeposit, Stage},
        state::Entry,
        system::random,
    },
};

const FUNCTION: &str = "rate_tool";

/// A rating that is final.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rated {
    /// The tool.
    pub tool_id: ToolId,
    /// From 1 to 5.
    pub stars: u8,
    /// Whether it counts already. If not, it will once the seller claims what it is owed.
    pub counts: bool,
    /// The chain's fee, as its worth in the chain's token.
    pub fee: Amount,
    /// What the transaction took of the registry's asset, if that paid the fee.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_asset: Option<AssetCost>,
    /// The transaction.
    pub transaction: Hash,
}

/// What the wallet and the contract's state show of the signer's payments to one tool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Paid {
    NotKnown,
    /// A voucher or a cheque may be waiting for its claim.
    Unclaimed,
    Yes,
}

impl Rated {
    /// A sentence that says whether it counts.
    pub fn notice(&self) -> &'static str {
        match self.counts {
            true => {
                "It counts by what this account has paid the tool, in place of any earlier rating."
            }
            false => {
                "It does not count yet. It will start to count when the seller claims this \
                 account's cheques or vouchers."
            }
        }
    }
}

/// Makes the refusals that need nothing from the chain.
pub(crate) fn check(cx: &Context, stars: u8) -> Result<()> {
    if !limits::STARS.contains(&stars) {
        return Err(ToolError::InvalidStars.into());
    }
    if !cx.registry.has_ratings() {
        return Err(Error::RatingCannotCount("ratings need version 4 of the registry's contract"));
    }
    if cx.options.chequebook.is_some() {
        let reason = "this agent pays from someone else's chequebook, so only its payer can rate";
        return Err(Error::RatingCannotCount(reason));
    }
    cx.policy()?.security.autonomy.must_ask(FUNCTION, Category::Write, Amount::ZERO).map(drop)
}

pub(crate) async fn paid(cx: &Context, tool: ToolId) -> Result<Paid> {
    // Whoever has the key of a chequebook may have paid any tool from it.
    let is_lent = |it: &LocalDeposit| it.kind == Kind::Chequebook && it.key == Key::Elsewhere;
    let is_used = |it: &LocalDeposit| it.life.tools.contains_key(&tool) || is_lent(it);
    for local in status::list(cx, is_used)? {
        status::refresh(cx, local.handle).await?;
    }
    if cx.wallet.read(|state| state.paid.contains(&cx.purpose(tool).hash()))? {
        return Ok(Paid::Yes);
    }
    let mut paid = Paid::NotKnown;
    for local in status::list(cx, is_used)? {
        let account = local.life.tools.get(&tool);
        let claimed = match local.id() {
            Some(DepositId::Chequebook(id)) if is_lent(&local) => {
                let totals = cx.registry.finalized().await?.cheque_totals(&[(id, tool)]).await?;
                totals.first().map(|total| total.claimed)
            }
            _ => account.map(|it| it.claimed),
        };
        let is_owed = is_lent(&local) || account.is_some_and(|it| !it.committed().is_zero());
        if claimed.is_some_and(|it| !it.is_zero()) {
            return Ok(Paid::Yes);
        } else if is_owed && local.life.stage != Stage::Closed {
            paid = Paid::Unclaimed;
        }
    }
    Ok(paid)
}

/// Refuses a rating unless the indexer, if there is one, says that the signer `has_paid`.
pub(crate) fn require_payment(tool: &CachedTool, has_paid: Option<bool>) -> Result<()> {
    Err(Error::RatingCannotCount(match has_paid {
        Some(true) => return Ok(()),
        _ if !tool.record.is_paid() => {
            "a rating weighs what its account has paid, and this tool is free"
        }
        Some(false) => "this account has never paid the tool: buy a call first",
        None => {
            "this data folder knows of no payment by this account to the tool: buy a call first, \
             or name an indexer that knows of one with --indexer"
        }
    }))
}

/// Sends the rating, within the policy. It is a write, and its fee counts against the budget.
pub(crate) async fn send(
    cx: &Context,
    tool: &CachedTool,
    (stars, counts): (u8, bool),
    options: &CallOptions,
) -> Result<Rated> {
    let (tool_id, policy, attended) = (tool.state.id, cx.policy()?, cx.options.attended);
    if !attended && policy.per_day.is_none() {
        return Err(Error::NoBudget);
    }
    let ratings = [Rating { tool: tool_id, stars }];
    let outlay = cx.estimate(Action::Rate(&ratings)).await?;
    cx.wallet.read(|state| cx.allow_outlay(state, Some(tool_id), outlay))??;
    if !attended {
        let question = Question {
            tool_id: Some(tool_id),
            revision: Some(tool.state.revision),
            name: tool.record.name.clone(),
            currency: cx.registry.currency().into(),
            outlay: outlay.rounded(),
            stars: Some(stars),
            ..Question::local(FUNCTION, Category::Write, Map::new())
        };
        let approver = options.approver.as_deref().or(cx.options.approver.as_deref());
        policy.security.autonomy.permit(&question, approver).await?;
    }

    let key = Hash(random()?);
    cx.wallet.update(|state, entries| {
        entries.push(Entry::Held { key, cost: cx.allow_outlay(state, Some(tool_id), outlay)? });
        Ok(())
    })?;
    let rate = async { Ok(((), cx.registry_within(outlay).rate(&cx.signer, &ratings).await?)) };
    let ((), receipt) = cx.send_held(key, rate).await?;
    let (fee, in_asset, transaction) = (receipt.fee, receipt.in_asset, receipt.transaction);
    Ok(Rated { tool_id, stars, counts, fee, in_asset, transaction })
}
