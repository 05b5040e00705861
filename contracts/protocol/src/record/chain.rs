//! A record's form on chain.

use serde_json::{Map, Value};

use super::{
    InactiveReason, ReceiptKey, RecordError, ToolDefinition, ToolStatus, ToolType,
    check::{ensure, from_value, holds_nul},
};
use crate::{Listing, Manifest, Registration, Status, ToolState, limits};

/// The keys of a definition. The contract holds the record's other fields in its own types, so no
/// definition can claim a price or an owner.
const DEFINITION_KEYS: [&str; 13] = [
    "version",
    "tool_type",
    "endpoint",
    "description",
    "capabilities",
    "category",
    "creator_did",
    "upstream_auth",
    "spawn_spec",
    "allowed_to_subjects",
    "gateway",
    "receipt_key",
    "job_timeout_secs",
];

impl ToolDefinition {
    /// The listing for this record, with `manifest` locating its uploaded functions.
    pub fn to_listing(&self, manifest: Option<Manifest>) -> Result<Listing, RecordError> {
        Ok(Listing { name: self.name.clone(), definition: self.definition_bytes()?, manifest })
    }

    /// The registration for this record. A tool that was only silent starts afresh, as active.
    pub fn to_registration(&self, manifest: Option<Manifest>) -> Result<Registration, RecordError> {
        Ok(Registration {
            id: self.tool_id,
            price: self.price_per_call,
            wallet: self.creator_wallet,
            operator: self.operator,
            status: match (self.status, self.inactive_reason) {
                (ToolStatus::Deprecated, _) => Status::Deprecated,
                (ToolStatus::Inactive, None | Some(InactiveReason::Paused)) => Status::Paused,
                _ => Status::Active,
            },
            listing: self.to_listing(manifest)?,
        })
    }

    /// The record that `listing` describes, with no functions and none of the contract's state.
    ///
    /// The contract takes any bytes as a definition, so this checks them. It ignores keys that it
    /// does not know, which a later release may write.
    pub fn from_listing(listing: &Listing) -> Result<Self, RecordError> {
        let mut fields: Map<String, Value> = serde_json::from_slice(&listing.definition)
            .map_err(|error| RecordError::field("definition", format!("invalid JSON: {error}")))?;
        // Readers once ignored these keys, so no value of theirs makes a record invalid.
        let receipt_key = fields.remove("receipt_key").and_then(|key| key.as_str()?.parse().ok());
        let job_timeout = fields.remove("job_timeout_secs").and_then(|secs| secs.as_u64());
        keep_definition(&mut fields)?;
        fields.insert("name".into(), listing.name.as_str().into());

        let mut record: Self = from_value(fields.into())?;
        record.check_fields()?;
        record.receipt_key = receipt_key.filter(ReceiptKey::is_usable);
        record.job_timeout_secs =
            job_timeout.and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
        record.manifest_hash = listing.manifest.as_ref().map(|manifest| manifest.hash);
        Ok(record)
    }

    /// Fills in what the contract keeps, as it stands at chain time `now`.
    pub fn with_state(mut self, state: &ToolState, now: u64, liveness_ttl: u32) -> Self {
        (self.status, self.inactive_reason) = state.status_at(now, liveness_ttl).in_record();
        Self {
            tool_id: state.id,
            creator_wallet: state.wallet,
            price_per_call: state.price,
            created_at: state.created_at,
            last_seen_at: state.last_seen_at,
            invocation_count: state.invocation_count,
            owner: Some(state.owner),
            operator: state.operator,
            revision: Some(state.revision),
            ..self
        }
    }

    /// The descriptive fields, in RFC 8785 form.
    pub(super) fn definition_bytes(&self) -> Result<Vec<u8>, RecordError> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else {
            unreachable!("a struct with string keys is a JSON object")
        };
        keep_definition(&mut fields)?;
        let bytes = serde_json_canonicalizer::to_vec(&fields)
            .map_err(|error| RecordError::field("definition", error))?;
        if bytes.len() <= limits::DEFINITION_BYTES {
            return Ok(bytes);
        }
        let largest = fields.iter().max_by_key(|(_, value)| value.to_string().len());
        let reason = format!(
            "is the largest field of a definition that takes {} bytes, and the limit is {} (8 KiB)",
            bytes.len(),
            limits::DEFINITION_BYTES
        );
        Err(RecordError::field(largest.map_or("definition", |(key, _)| key), reason))
    }
}

/// Reduces a record's fields to its definition.
fn keep_definition(fields: &mut Map<String, Value>) -> Result<(), RecordError> {
    fields.retain(|key, value| DEFINITION_KEYS.contains(&key.as_str()) && !value.is_null());
    if fields.get("tool_type").is_none_or(|kind| *kind != *<&str>::from(ToolType::McpStdio)) {
        fields.remove("spawn_spec");
    }
    if let Some(Value::Object(spec)) = fields.get_mut("spawn_spec") {
        spec.retain(|_, value| !value.is_null());
    }
    fields
        .iter()
        .try_for_each(|(key, value)| ensure(!holds_nul(value), key, "holds a NUL character"))
}
