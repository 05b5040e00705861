//! From a manifest to the functions that it stands for, stored once for each hash.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parity_scale_codec::Encode;
use toolbooth_protocol::{Event, Manifest, PartRef, unpack_functions};

use crate::{
    error::{Result, blocking},
    store::{Connection, EventRow, FunctionsRow, Sql, table::Conflict},
};

/// Manifests read at once. Each may take half a megabyte of memory.
const GROUP: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) count: u32,
    pub(super) bytes: u32,
}

/// For each manifest, the size of its functions, or why it has none.
pub(super) struct Outcomes(HashMap<Vec<u8>, Result<Size, String>>);

impl Outcomes {
    pub(super) fn of(&self, manifest: &Manifest) -> &Result<Size, String> {
        &self.0[&manifest.encode()]
    }
}

/// Stores the functions of every sound manifest.
///
/// A known hash is no short cut: a client that has only the chain must follow these very parts.
pub(super) async fn save(connection: &mut Connection, all: Vec<&Manifest>) -> Result<Outcomes> {
    let distinct: BTreeMap<Vec<u8>, Manifest> =
        all.into_iter().map(|manifest| (manifest.encode(), manifest.clone())).collect();
    let mut outcomes = HashMap::new();

    for group in Vec::from_iter(distinct).chunks(GROUP) {
        let sequences: BTreeSet<u64> =
            group.iter().flat_map(|(_, one)| &one.parts).map(|part| part.sequence).collect();
        let select = Sql::new("SELECT * FROM events WHERE kind = 'functions_part' AND sequence");
        let mut parts = HashMap::new();
        for row in select.among(&Vec::from_iter(sequences)).all::<EventRow>(connection).await? {
            if let Event::FunctionsPart { data } = row.event()? {
                parts.insert((row.block, row.sequence), data);
            }
        }

        let group = group.to_vec();
        let unpack_all = move || {
            Vec::from_iter(
                group.into_iter().map(|(key, manifest)| (key, unpack(&manifest, &parts))),
            )
        };
        let mut rows = BTreeMap::new();
        for (key, outcome) in blocking(unpack_all).await? {
            let size = outcome.map(|(size, row)| {
                rows.insert(row.hash, row);
                size
            });
            outcomes.insert(key, size);
        }
        let rows = Vec::from_iter(rows.into_values());
        connection.insert(&rows, Conflict::Keep).await?;
    }
    Ok(Outcomes(outcomes))
}

fn unpack(
    manifest: &Manifest,
    parts: &HashMap<(u32, u64), Vec<u8>>,
) -> Result<(Size, FunctionsRow), String> {
    let mut compressed = Vec::new();
    for part in &manifest.parts {
        compressed.extend(parts.get(&(part.block, part.sequence)).ok_or_else(|| missing(part))?);
    }
    let functions = unpack_functions(&compressed, manifest.hash).map_err(|e| e.to_string())?;
    let content =
        serde_json_canonicalizer::to_vec(&functions).map_err(|e| format!("functions: {e}"))?;
    // The size limit keeps both far below 2^32.
    let size = Size { count: functions.len() as u32, bytes: content.len() as u32 };
    Ok((size, FunctionsRow { hash: manifest.hash, content }))
}

pub(super) fn missing(PartRef { block, sequence }: &PartRef) -> String {
    format!("functions: block {block} holds no earlier part with sequence {sequence}")
}
