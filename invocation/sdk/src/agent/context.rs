//! What every part of an agent works with: a registry, a signer, a wallet and the limits on it.

use std::borrow::Cow;

use toolbooth_client::{Action, Cost, Error as ChainError, Receipt, Registry, Signer};
use toolbooth_protocol::{Address, Amount, Hash, ToolDefinition, ToolId};
use toolbooth_transport::Reach;

use super::options::Options;
use crate::{
    error::{Error, Result},
    policy::{
        budget::{Budget, Spend},
        limits::Policy,
        outlay::Outlay,
    },
    wallet::{
        Wallet,
        deposit::RegistryId,
        receipt::Purpose,
        state::{Entry, State},
        system::random,
    },
};

pub(crate) struct Context {
    pub(crate) registry: Registry,
    pub(crate) signer: Signer,
    /// The signer's address, which takes a hash to derive.
    pub(crate) payer: Address,
    pub(crate) options: Options,
    pub(crate) wallet: Wallet,
}

impl Context {
    /// The policy in effect, with the caps for this registry's currency as its own.
    pub(crate) fn policy(&self) -> Result<Policy> {
        let mut policy = self.wallet.read(|state| self.policy_in(state).into_owned())?;
        policy.set_caps(None, policy.caps(self.asset()));
        Ok(policy)
    }

    fn policy_in<'a>(&self, state: &'a State) -> Cow<'a, Policy> {
        let own = self.options.policy.as_ref();
        own.map_or(Cow::Borrowed(&state.policy), |own| Cow::Owned(own.within(&state.policy)))
    }

    pub(crate) fn budget<'a>(&self, state: &'a State) -> Budget<'a> {
        let caps_in_code = self.options.policy.as_ref().map(|own| own.caps(self.asset()));
        let caps_in_code = caps_in_code.unwrap_or_default();
        Budget { caps_in_code, ..state.budget(&self.policy_in(state), self.asset()) }
    }

    pub(crate) fn asset(&self) -> Option<Address> {
        self.registry.asset().map(|asset| asset.address)
    }

    pub(crate) fn registry_id(&self) -> RegistryId {
        let (genesis, contract) = (self.registry.chain().genesis(), self.registry.address());
        RegistryId { genesis, contract, asset: self.asset() }
    }

    /// What a voucher or a cheque pays for one call of `function`.
    pub(crate) fn price_of(&self, record: &ToolDefinition, function: &str) -> Amount {
        record.price_of(function).round_down(self.registry.unit())
    }

    /// A seller's word for how long a job may take, within what any gateway allows.
    pub(crate) fn job_timeout_secs(&self, claimed: u32) -> u64 {
        u64::from(claimed).min(self.registry.config().close_delay.into())
    }

    /// A cost to count against the caps.
    pub(crate) fn spend(&self, tool: Option<ToolId>, price: Amount, fee: Amount) -> Spend {
        Spend { tool, price, fee, asset_fee: Amount::ZERO, asset: self.asset() }
    }

    /// What `outlay` counts for. A new account's deposit stays with the tool's payee.
    fn cost_of(&self, tool: Option<ToolId>, outlay: Outlay) -> Spend {
        let price = Amount(outlay.payment.0.saturating_add(outlay.new_accounts.0));
        Spend { asset_fee: outlay.asset_costs(), ..self.spend(tool, price, outlay.fee) }
    }

    /// Checks a transaction against the caps.
    pub(crate) fn allow_outlay(
        &self,
        state: &State,
        tool: Option<ToolId>,
        outlay: Outlay,
    ) -> Result<Spend> {
        let (cost, deposit) =
            (self.cost_of(tool, outlay), outlay.deposit.checked_add(outlay.chequebook)?);
        let allowed = self.budget(state).allow_outlay(cost, deposit);
        allowed
            .map(|()| cost)
            .map_err(|error| state.name_deposits_elsewhere(self.registry_id(), error))
    }

    /// The registry for a transaction that may take no more of the asset than `outlay` has counted.
    pub(crate) fn registry_within(&self, outlay: Outlay) -> Registry {
        self.registry.with_asset_costs_up_to(outlay.asset_costs())
    }

    /// What the chain would charge for a transaction now. It fails as the transaction would.
    pub(crate) async fn estimate(&self, action: Action<'_>) -> Result<Outlay> {
        Ok(self.outlay(self.registry.cost(&self.signer, action).await?))
    }

    pub(crate) fn outlay(&self, cost: Cost) -> Outlay {
        Outlay::of(cost, self.asset().is_some())
    }

    /// What `cost`'s fee is worth in the registry's currency. With no pool to say, it is nothing.
    pub(crate) async fn worth_of_fee(&self, cost: Cost) -> Result<Amount> {
        match cost.in_asset {
            Some(paid) => Ok(paid.fee),
            None => Ok(self.registry.in_currency(cost.fee).await?.unwrap_or_default()),
        }
    }

    /// Whether the caps leave room for this many transactions like `next`, and the chain would take that now.
    pub(crate) async fn can_afford(
        &self,
        tool: Option<ToolId>,
        next: Action<'_>,
        transactions: u128,
    ) -> Result<bool> {
        let one = match self.estimate(next).await {
            // The close delay is running, or a block has taken this step already.
            Err(Error::Chain(ChainError::Refused(_))) => return Ok(false),
            outlay => outlay?,
        };
        let [fee, asset_fee] =
            [one.fee, one.asset_costs()].map(|it| Amount(it.0.saturating_mul(transactions)));
        let cost = Spend { asset_fee, ..self.spend(tool, Amount::ZERO, fee) };
        self.wallet.read(|state| self.budget(state).allow(cost).is_ok())
    }

    /// Counts the most that the fee can be before `send` starts, in case the wait is interrupted.
    pub(crate) async fn send_counted<T>(
        &self,
        tool: Option<ToolId>,
        action: Action<'_>,
        send: impl Future<Output = std::result::Result<(T, Receipt), ChainError>>,
    ) -> Result<(T, Receipt)> {
        let (cost, key) = (self.cost_of(tool, self.estimate(action).await?), Hash(random()?));
        self.wallet.record([Entry::Held { key, cost }])?;
        self.send_held(key, send).await
    }

    /// Sends a transaction whose cost is held under `key`, and books what it really took.
    pub(crate) async fn send_held<T>(
        &self,
        key: Hash,
        send: impl Future<Output = std::result::Result<(T, Receipt), ChainError>>,
    ) -> Result<(T, Receipt)> {
        let sent = send.await;
        self.wallet.record(match &sent {
            Ok((_, receipt)) => Some(Entry::landed(key, Amount::ZERO, receipt)?),
            Err(error) => Entry::failed(key, error, true),
        })?;
        Ok(sent?)
    }

    /// A remote node can call itself a dev chain, so its word alone opens no private address.
    pub(crate) fn reach(&self, policy: &Policy) -> Reach {
        let chain = self.registry.chain();
        let allowed = policy.allow_private.unwrap_or(chain.is_dev() && chain.is_loopback());
        if allowed { Reach::Anywhere } else { Reach::Public }
    }

    pub(crate) fn purpose(&self, tool: ToolId) -> Purpose {
        let RegistryId { genesis, contract, .. } = self.registry_id();
        Purpose { genesis, contract, tool, payer: self.payer }
    }
}
