//! A record that its owner signs in a browser, so that the owner's key is never on this machine.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use toolbooth_client::Registry;
use toolbooth_protocol::{
    Account, Address, Amount, Manifest, Tool, ToolDefinition, pack_functions, rules,
};

use crate::error::{Error, Result};

/// What a tool's owner has yet to sign.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unsigned {
    /// Whether the gateway has approved the tool as it will be. It has not if it would then stop
    /// serving the tool as it is: add the tool again once this is signed.
    pub is_approved: bool,
    fragment: String,
}

impl Unsigned {
    /// The page of the indexer at `explorer` that signs it. The link holds all of it, and no secret.
    pub fn link(&self, explorer: &str) -> String {
        format!("{}/register#{}", explorer.trim().trim_end_matches('/'), self.fragment)
    }
}

/// What `owner` is to sign so that the chain has `record`, and `operator` gets `funds`.
pub(super) struct Proposal<'a> {
    pub(super) owner: Address,
    pub(super) current: Option<&'a Tool>,
    pub(super) record: ToolDefinition,
    pub(super) operator: Account,
    pub(super) funds: Amount,
}

impl Proposal<'_> {
    /// The record as the chain will have it, and what is to be signed, if anything is.
    pub(super) fn prepare(self, registry: &Registry) -> Result<(ToolDefinition, Option<Unsigned>)> {
        let Self { owner, current, record, operator, funds } = self;
        let (price, wallet) = (record.price_per_call, record.creator_wallet);
        record.validate_for_registration()?;
        rules::check_wallet(price, wallet, registry.address()).map_err(Error::refused)?;
        registry.check_prices(&record)?;

        let packed = pack_functions(&record.functions)?;
        let hash = packed.as_ref().map(|packed| packed.hash);
        let kept = current.and_then(|tool| tool.listing.manifest.clone());
        let kept = kept.filter(|manifest| Some(manifest.hash) == hash);
        let upload = packed.filter(|_| kept.is_none()).map(|packed| packed.parts.concat());
        let manifest = kept.or(hash.map(|hash| Manifest { hash, parts: Vec::new() }));
        let listing = record.to_listing(manifest)?;

        let mut stored = ToolDefinition::from_listing(&listing)?;
        (stored.tool_id, stored.functions) = (record.tool_id, record.functions);
        (stored.price_per_call, stored.creator_wallet) = (price, wallet);
        (stored.owner, stored.operator) = (Some(owner), Some(operator.address()));
        let is_same = |tool: &Tool| {
            let state = &tool.state;
            (state.price, state.wallet, state.operator) == (price, wallet, stored.operator)
                && tool.listing == listing
        };
        if current.is_some_and(is_same) && funds.is_zero() {
            return Ok((stored, None));
        }

        let terms = json!({
            "chain": registry.chain().genesis(),
            "contract": registry.address(),
            "owner": owner,
            "tool": stored.tool_id,
            "revision": current.map(|tool| tool.state.revision),
            "name": listing.name,
            "price": price.to_string(),
            "wallet": wallet,
            "operator": operator.to_string(),
            "operator_funds": funds.to_string(),
            "definition": String::from_utf8_lossy(&listing.definition),
            "manifest": hash,
        });
        let parts = [terms.to_string().into_bytes()].into_iter().chain(upload);
        let fragment = Vec::from_iter(parts.map(|it| BASE64_URL_SAFE_NO_PAD.encode(it))).join(".");
        Ok((stored, Some(Unsigned { is_approved: true, fragment })))
    }
}
