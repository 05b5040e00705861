//! Using a database from code that is not asynchronous.

use std::{panic::resume_unwind, thread};

use crate::error::{Error, Result};

/// Runs `work` on a thread of its own, since the caller's may belong to a runtime.
pub(crate) fn blocking<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(Error::ledger)?.block_on(work())
    };
    thread::scope(|scope| scope.spawn(run).join().unwrap_or_else(|panic| resume_unwind(panic)))
}
