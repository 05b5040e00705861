//! What every part of an agent works with: a registry, a signer, a wallet and the limits on it.

use toolbooth_client::{Action, Registry, Signer};
use toolbooth_protocol::{Address, ToolId};
use toolbooth_transport::Reach;

use super::options::Options;
use crate::{
    error::Result,
    policy::{
        budget::{Budget, Spend},
        limits::Policy,
        outlay::Outlay,
    },
    wallet::{Wallet, receipt::Purpose, state::State},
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
    pub(crate) fn policy(&self) -> Result<Policy> {
        self.wallet.read(|state| self.policy_in(state))
    }

    fn policy_in(&self, state: &State) -> Policy {
        let own = self.options.policy.as_ref();
        own.map_or_else(|| state.policy.clone(), |own| own.within(&state.policy))
    }

    pub(crate) fn budget<'a>(&self, state: &'a State) -> Budget<'a> {
        state.budget(self.policy_in(state))
    }

    /// Checks a transaction against the caps.
    pub(crate) fn allow_outlay(
        &self,
        state: &State,
        tool: ToolId,
        outlay: Outlay,
    ) -> Result<Spend> {
        let (cost, genesis) = (outlay.cost(tool), self.registry.chain().genesis());
        let allowed = self.budget(state).allow_outlay(cost, outlay.deposit);
        allowed.map(|()| cost).map_err(|error| state.name_deposits_elsewhere(genesis, error))
    }

    /// What the chain would charge for a transaction now. It fails as the transaction would.
    pub(crate) async fn estimate(&self, action: Action<'_>) -> Result<Outlay> {
        Ok(Outlay::of(self.registry.cost(&self.signer, action).await?))
    }

    /// A remote node can call itself a dev chain, so its word alone opens no private address.
    pub(crate) fn reach(&self, policy: &Policy) -> Reach {
        let chain = self.registry.chain();
        let allowed = policy.allow_private.unwrap_or(chain.is_dev() && chain.is_loopback());
        if allowed { Reach::Anywhere } else { Reach::Public }
    }

    pub(crate) fn purpose(&self, tool: ToolId) -> Purpose {
        let (genesis, contract) = (self.registry.chain().genesis(), self.registry.address());
        Purpose { genesis, contract, tool, payer: self.payer }
    }
}
