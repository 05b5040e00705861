//! Rating tools.

use toolbooth_protocol::{Rating, rules};

use super::Registry;
use crate::{Receipt, Signer, chain::ContractCall, error::Result};

impl Registry {
    /// Rates up to 64 tools in one transaction. The contract takes anyone's rating, but an indexer
    /// weighs it by what the signer has paid that tool.
    pub async fn rate(&self, signer: &Signer, ratings: &[Rating]) -> Result<Receipt> {
        self.send(signer, self.rate_call(ratings)?).await
    }

    pub(super) fn rate_call(&self, ratings: &[Rating]) -> Result<ContractCall> {
        self.check_version_4("rating a tool")?;
        ratings.iter().try_for_each(rules::check_rating)?;
        Ok(self.call("rate", ratings))
    }
}
