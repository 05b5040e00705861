//! The limit on an answer's size. A query's cost counts fields, whose sizes only the data decides.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use async_graphql::{
    Response, ServerError, ServerResult, Value,
    async_trait::async_trait,
    extensions::{
        Extension, ExtensionContext, ExtensionFactory, NextRequest, NextResolve, ResolveInfo,
    },
};
use serde::Serialize;

const ANSWER_BYTES: usize = 8 << 20;

/// Adds up an answer as it is made, and stops the query as soon as it is too large.
#[derive(Default)]
pub(super) struct SizeLimit {
    /// Never more than the answer's JSON takes so far.
    bytes: AtomicUsize,
}

impl SizeLimit {
    fn is_passed(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > ANSWER_BYTES
    }
}

impl ExtensionFactory for SizeLimit {
    fn create(&self) -> Arc<dyn Extension> {
        Arc::new(Self::default())
    }
}

#[async_trait]
impl Extension for SizeLimit {
    async fn request(&self, context: &ExtensionContext<'_>, next: NextRequest<'_>) -> Response {
        let response = next.run(context).await;
        match self.is_passed() || json_bytes(&response) > ANSWER_BYTES {
            true => Response::from_errors(vec![too_large()]),
            false => response,
        }
    }

    async fn resolve(
        &self,
        context: &ExtensionContext<'_>,
        field: ResolveInfo<'_>,
        next: NextResolve<'_>,
    ) -> ServerResult<Option<Value>> {
        if self.is_passed() {
            return Err(too_large());
        }
        let is_json = field.return_type.trim_end_matches('!') == "JSON";
        let value = next.run(context, field).await?;
        // An object's fields and a list's items have each come through here already.
        let bytes = match &value {
            Some(Value::Object(fields)) if !is_json => fields.keys().map(|key| key.len() + 4).sum(),
            Some(Value::List(items)) if !is_json => items.len(),
            leaf => json_bytes(leaf),
        };
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(value)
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
