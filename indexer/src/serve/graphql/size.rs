//! The limits on an answer's size and memory. A query's cost counts fields, whose sizes only the data
//! decides.

use std::{io, sync::Arc};

use async_graphql::{
    Response, ServerError, ServerResult, ValidationResult, Value,
    async_trait::async_trait,
    extensions::{
        Extension, ExtensionContext, ExtensionFactory, NextResolve, NextValidation, ResolveInfo,
    },
};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolbooth_http::{Exhausted, Lease};

const ANSWER_BYTES: usize = 8 << 20;
/// Errors in one answer.
const ERRORS: usize = 20;
/// The memory of a field or an item, apart from its text.
const VALUE_BYTES: usize = 192;
/// Queries above this cost take turns, since the rows that they hold are no part of the answer.
const CHEAP_COST: usize = 5_000;
const COSTLY_QUERIES: usize = 2;

/// What one query has taken so far. It is in the request's data.
pub(super) struct Usage(Mutex<Tally>);

struct Tally {
    /// Never more than the answer's JSON takes.
    bytes: usize,
    /// An error once the budget has refused it more.
    memory: Result<Lease, Exhausted>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Usage {
    pub(super) fn new(memory: Lease) -> Self {
        Self(Mutex::new(Tally { bytes: 0, memory: Ok(memory), turn: None }))
    }

    /// The answer to send in place of `response`, which is partial if the query was stopped.
    pub(super) fn finish(&self, mut response: Response) -> Result<Response, Exhausted> {
        let tally = self.0.lock();
        if tally.memory.is_err() {
            return Err(Exhausted);
        }
        response.errors.truncate(ERRORS);
        Ok(match tally.bytes > ANSWER_BYTES || json_bytes(&response) > ANSWER_BYTES {
            true => Response::from_errors(vec![too_large()]),
            false => response,
        })
    }

    fn is_stopped(&self) -> bool {
        let tally = self.0.lock();
        tally.bytes > ANSWER_BYTES || tally.memory.is_err()
    }

    fn add(&self, bytes: usize, values: usize) {
        let mut tally = self.0.lock();
        tally.bytes += bytes;
        // Its text is held twice: as a value, and as JSON.
        let needed = 2 * bytes + VALUE_BYTES * values;
        if tally.memory.as_mut().is_ok_and(|lease| lease.grow(needed).is_err()) {
            tally.memory = Err(Exhausted);
        }
    }
}

/// Adds up each answer as it is made, and stops its query as soon as it is too large.
#[derive(Clone)]
pub(super) struct SizeLimit {
    turns: Arc<Semaphore>,
}

impl SizeLimit {
    pub(super) fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(COSTLY_QUERIES)) }
    }
}

impl ExtensionFactory for SizeLimit {
    fn create(&self) -> Arc<dyn Extension> {
        Arc::new(self.clone())
    }
}

#[async_trait]
impl Extension for SizeLimit {
    async fn validation(
        &self,
        context: &ExtensionContext<'_>,
        next: NextValidation<'_>,
    ) -> Result<ValidationResult, Vec<ServerError>> {
        let valid = next.run(context).await?;
        if valid.complexity > CHEAP_COST {
            let turn = self.turns.clone().acquire_owned().await.ok();
            context.data_unchecked::<Arc<Usage>>().0.lock().turn = turn;
        }
        Ok(valid)
    }

    async fn resolve(
        &self,
        context: &ExtensionContext<'_>,
        field: ResolveInfo<'_>,
        next: NextResolve<'_>,
    ) -> ServerResult<Option<Value>> {
        let usage = context.data_unchecked::<Arc<Usage>>();
        if usage.is_stopped() {
            return Err(too_large());
        }
        let is_json = field.return_type.trim_end_matches('!') == "JSON";
        let value = next.run(context, field).await?;
        // An object's fields and a list's items have each come through here already.
        match &value {
            Some(Value::Object(fields)) if !is_json => {
                usage.add(fields.keys().map(|key| key.len() + 4).sum(), fields.len());
            }
            Some(Value::List(items)) if !is_json => usage.add(items.len(), items.len()),
            leaf => usage.add(json_bytes(leaf), leaf.as_ref().map_or(0, values_within)),
        }
        Ok(value)
    }
}

/// An object counts as two more, for the room that it keeps.
fn values_within(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 2 + fields.values().map(|it| 1 + values_within(it)).sum::<usize>(),
        Value::List(items) => items.iter().map(|it| 1 + values_within(it)).sum(),
        _ => 0,
    }
}

fn too_large() -> ServerError {
    let message = format!(
        "the answer is over the limit of {ANSWER_BYTES} bytes: ask for fewer items or fields"
    );
    ServerError::new(message, None)
}

/// The size of `value` as JSON. It stops counting once past the limit.
fn json_bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            match self.0 > ANSWER_BYTES {
                true => Err(io::ErrorKind::FileTooLarge.into()),
                false => Ok(bytes.len()),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).ok();
    counter.0
}
