//! The gateway's hot key: what it may do on chain, and whether it can pay for that.

use std::collections::HashSet;

use parking_lot::Mutex;
use toolbooth_client::{self as client, Action, Registry, Signer};
use toolbooth_protocol::{Amount, ToolState, limits};

use crate::{
    claims::rule::costs::{Costs, scale},
    error::{Error, Result},
    ledger::DepositId,
};

/// The fewest tokens whose price is asked of the pool, which rounds small amounts.
const QUOTED: Amount = Amount(Amount::TOKEN.0 / 100);

pub(crate) struct Operator {
    pub(crate) signer: Signer,
    pub(crate) condition: Mutex<Condition>,
}

/// While any of this is amiss no voucher is taken, so that what may be lost stops growing.
#[derive(Clone, Default)]
pub(crate) struct Condition {
    /// Why no claim could succeed on this registry, if none could.
    pub(crate) no_vouchers: Option<&'static str>,
    /// `None` until the gateway has a use for them.
    pub(crate) funds: Option<Funds>,
    /// The most that the claims which are not final yet may cost.
    pub(crate) in_flight: Amount,
    pub(crate) round_failed: bool,
    /// Deposits whose own claims fail. Only those are refused for that.
    pub(crate) failing: HashSet<DepositId>,
}

impl Condition {
    pub(crate) fn claims_fail(&self) -> bool {
        self.round_failed
    }
}

/// The operator's balance, against the chain's fees and what is owed.
#[derive(Clone, Copy)]
pub(crate) struct Funds {
    /// In the chain's token, with what the registry's asset would buy of that.
    pub(crate) balance: Amount,
    pub(crate) costs: Costs,
    /// See [`Costs::reserve`]. It includes what the claims in flight may cost.
    pub(crate) reserve: Amount,
}

impl Operator {
    pub(crate) fn new(signer: Signer) -> Self {
        Self { signer, condition: Mutex::default() }
    }

    /// Whether the chain takes its heartbeats and claims for the tool.
    pub(crate) fn operates(&self, tool: &ToolState) -> bool {
        tool.operator == Some(self.signer.address()) || tool.owner == self.signer.address()
    }

    pub(crate) fn can_claim(&self, tool: &ToolState) -> bool {
        let condition = self.condition.lock();
        self.operates(tool)
            && condition.no_vouchers.is_none()
            && !condition.claims_fail()
            && !condition.funds.is_some_and(Funds::are_low)
    }
}

impl Funds {
    /// Reads the funds of `operator`, whose `reserve` follows from the costs. An account that cannot
    /// pay a single fee counts as empty.
    pub(crate) async fn read(
        registry: &Registry,
        operator: &Signer,
        claim_in_asset: Option<Amount>,
        reserve: impl FnOnce(Costs) -> Amount,
    ) -> Result<Self> {
        let balance = registry.fee_funds(operator.account()).await?;
        // All that is known of a fee that it cannot pay is that it is above the balance.
        let base_fee = match base_fee(registry, operator).await {
            Err(error) if error.is_unaffordable() => Amount(balance.0.saturating_add(1)),
            _ if balance.is_zero() => Amount(1),
            fee => fee?,
        };
        let costs = costs(registry, base_fee, claim_in_asset).await?;
        Ok(Self { balance, costs, reserve: reserve(costs) })
    }

    /// Whether they are too low for vouchers to be taken.
    pub(crate) fn are_low(self) -> bool {
        self.balance.0 < self.reserve.0.saturating_add(self.costs.spare())
    }

    pub(crate) fn problem(self) -> Option<String> {
        self.are_low().then(|| {
            format!(
                "the operator's account has {} tokens, too few for the fees of claims and \
                 heartbeats, so no vouchers are taken: send it tokens, or run `toolbooth gateway add TOOL`",
                self.balance.tokens()
            )
        })
    }
}

/// See [`Costs::base_fee`].
pub(crate) async fn base_fee(
    registry: &Registry,
    signer: &Signer,
) -> Result<Amount, client::Error> {
    Ok(registry.cost(signer, Action::Heartbeat(&[])).await?.fee)
}

/// What claims cost on `registry`. In an asset that is the pool's price, and with no pool what the
/// seller has `said` that one claim costs.
pub(crate) async fn costs(
    registry: &Registry,
    base_fee: Amount,
    said: Option<Amount>,
) -> Result<Costs> {
    let storage_deposit = registry.chain().storage_deposit(limits::CHEQUE_TOTAL_BYTES).await?;
    let costs = Costs { base_fee, storage_deposit, in_asset: None };
    let Some(asset) = registry.asset() else { return Ok(costs) };
    let tokens = QUOTED.max(Amount(costs.lone_fee()));
    let quote = registry.in_currency(tokens).await?;
    let fee = quote.map(|price| Amount(scale(price.0, costs.lone_fee(), tokens.0))).or(said);
    Ok(Costs {
        in_asset: Some(fee.ok_or_else(|| Error::NoClaimCost(asset.symbol.clone()))?),
        ..costs
    })
}

/// Why no voucher could ever be claimed on `registry`, if none could.
pub(crate) async fn why_no_vouchers(registry: &Registry) -> Result<Option<&'static str>> {
    match registry.check_vouchers().await {
        Ok(()) => Ok(None),
        Err(client::Error::NoChannels(_)) => {
            Ok(Some("this registry has no channels, so the gateway takes only direct payments"))
        }
        Err(client::Error::VouchersUnsupported) => {
            Ok(Some("this chain cannot verify vouchers, so the gateway takes only direct payments"))
        }
        Err(error) => Err(error.into()),
    }
}
