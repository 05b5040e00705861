//! Proof that a database is right: its tables follow from its log, and equal contract state.

mod chain;
mod channels;
mod chequebooks;
mod compare;
mod replay;

use std::fmt::Debug;

use serde::Serialize;
use toolbooth_client::Registry;

use crate::{
    error::{Error, Result},
    store::{Connection, Head, Store},
};

/// Differences that a report spells out.
const LISTED: usize = 1000;

/// What an audit found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The block at which the database and the chain were compared.
    pub block: u32,
    /// The tools that the contract had there.
    pub tools: u32,
    /// Each difference in words, up to 1,000. Empty if the database is right.
    pub differences: Vec<String>,
}

/// Compares `database` with contract state at its cursor. An indexer may be writing it meanwhile.
///
/// The stored log is also indexed afresh into a temporary file, and every row compared with that.
pub async fn audit(database: &str, registry: &Registry) -> Result<Report, Error> {
    let (store, mut snapshot, head) = open(database).await?;
    head.deployment.check_chain(registry.chain().genesis())?;
    head.deployment.check_contract(registry.address())?;

    let mut differences = Differences::default();
    // The chain goes first, while a pruning node still has the block.
    let tools = chain::compare(&mut snapshot, &head, registry, &mut differences).await?;
    replay::compare(&mut snapshot, &head, &mut differences).await?;
    drop(snapshot);
    store.close().await;
    Ok(Report { block: head.progress.block, tools, differences: differences.into_list() })
}

/// The part of an audit that needs no node: where the tables do not follow from the stored log.
pub async fn replay_differences(database: &str) -> Result<Vec<String>, Error> {
    let (store, mut snapshot, head) = open(database).await?;
    let mut differences = Differences::default();
    replay::compare(&mut snapshot, &head, &mut differences).await?;
    drop(snapshot);
    store.close().await;
    Ok(differences.into_list())
}

async fn open(database: &str) -> Result<(Store, Connection, Head)> {
    let store = Store::open(database, false).await?;
    store.deployment().await?.ok_or(Error::EmptyDatabase)?;
    let mut snapshot = store.snapshot().await?;
    let head = Head::read_any(&mut snapshot).await?.filter(|head| head.progress.block > 0);
    Ok((store, snapshot, head.ok_or(Error::EmptyDatabase)?))
}

#[derive(Default)]
struct Differences {
    listed: Vec<String>,
    unlisted: u64,
}

impl Differences {
    fn add(&mut self, difference: String) {
        match self.listed.len() {
            ..LISTED => self.listed.push(difference),
            _ => self.unlisted += 1,
        }
    }

    fn check<T: PartialEq + Debug>(&mut self, subject: &str, field: &str, stored: T, on_chain: T) {
        if stored != on_chain {
            self.add(format!("{subject}: {field} is {stored:?}, but the chain has {on_chain:?}"));
        }
    }

    /// Takes damage for a finding, where any other error ends the audit.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Corrupt(damage)) => self.add(damage),
            Err(Error::SequenceGap { expected, .. }) => {
                self.add(format!("event {expected} is missing"))
            }
            Err(Error::InconsistentEvent { sequence, problem }) => {
                self.add(format!("event {sequence} {problem}"));
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    fn into_list(mut self) -> Vec<String> {
        self.listed.extend((self.unlisted > 0).then(|| format!("and {} more", self.unlisted)));
        self.listed
    }
}
