//! The gateway's hot key: what it may do on chain, and whether it can pay for that.

use std::collections::HashSet;

use parking_lot::Mutex;
use toolbooth_client::{self as client, Action, Registry, Signer};
use toolbooth_protocol::{Amount, ToolState};

use crate::{config::SMALLEST_CLAIM_IN_ASSET, error::Result, ledger::OpenAccounts};

/// A claim that also closes its channel costs at most this many base fees.
const CLAIM_IN_BASE_FEES: u128 = 2;
/// Claims that the operator must be able to pay for beyond its reserve, to take a voucher.
const SPARE_CLAIMS: u128 = 2;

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
    pub(crate) channel_claims_fail: bool,
    pub(crate) cheque_claims_fail: bool,
}

impl Condition {
    pub(crate) fn claims_fail(&self) -> bool {
        self.channel_claims_fail || self.cheque_claims_fail
    }
}

/// The operator's balance, against the chain's fees and what is owed.
#[derive(Clone, Copy)]
pub(crate) struct Funds {
    pub(crate) balance: Amount,
    /// The fee of a transaction that calls the registry and does nothing. No claim costs less.
    pub(crate) base_fee: Amount,
    /// A claim's fee for each debt that is worth one. Only those claims may spend it.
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
    /// Reads the funds of `operator`. An account that cannot pay a single fee counts as empty.
    pub(crate) async fn read(
        registry: &Registry,
        operator: &Signer,
        owing: &OpenAccounts,
    ) -> Result<Self> {
        let balance = registry.chain().balance(operator.account()).await?.spendable;
        // All that is known of a fee that it cannot pay is that it is above the balance.
        let base_fee = match base_fee(registry, operator).await {
            Err(client::Error::InsufficientFunds { .. }) => Amount(balance.0.saturating_add(1)),
            _ if balance.is_zero() => Amount(1),
            fee => fee?,
        };
        Ok(Self { balance, base_fee, reserve: reserve(registry, base_fee, owing) })
    }

    /// The least balance with which vouchers are taken.
    pub(crate) fn minimum(self) -> Amount {
        let spare = self.base_fee.0.saturating_mul(CLAIM_IN_BASE_FEES * SPARE_CLAIMS);
        Amount(self.reserve.0.saturating_add(spare))
    }

    pub(crate) fn are_low(self) -> bool {
        self.balance < self.minimum()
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

/// See [`Funds::base_fee`].
pub(crate) async fn base_fee(
    registry: &Registry,
    signer: &Signer,
) -> Result<Amount, client::Error> {
    Ok(registry.cost(signer, Action::Heartbeat(&[])).await?.fee)
}

/// See [`Funds::reserve`].
pub(crate) fn reserve(registry: &Registry, base_fee: Amount, owing: &OpenAccounts) -> Amount {
    let least = registry.asset().map_or(base_fee, |_| SMALLEST_CLAIM_IN_ASSET);
    let channels = owing.channels.iter().filter(|charges| charges.unclaimed() > least).count();
    let cheques = owing.cheques.iter().filter(|charges| charges.unclaimed() > least);
    let chequebooks = HashSet::<_>::from_iter(cheques.clone().map(|charges| charges.id)).len();
    // A chequebook's tools are claimed together. Each adds to the fee, and may add a storage deposit.
    let fees = CLAIM_IN_BASE_FEES * (channels + chequebooks) as u128 + cheques.count() as u128;
    Amount(base_fee.0.saturating_mul(fees))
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
