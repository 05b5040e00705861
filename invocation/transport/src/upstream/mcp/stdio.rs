//! MCP over a child's standard streams: a message a line.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout},
};

use super::{
    inbox::Inbox,
    link::{PendingRequest, Wire},
    message,
    process::{Process, Program},
};
use crate::{error::Error, upstream::scrub::Scrubber};

/// Bytes in a line of standard error. A longer one is left out, since a cut could split a secret.
const LOG_LINE_BYTES: usize = 16 * 1024;
/// Lines of standard error that are logged when a child fails.
const LAST_WORDS: usize = 8;
/// The wait for those lines. Their pipe ends with the group, unless a descendant has left it.
const LAST_WAIT: Duration = Duration::from_millis(200);

pub(super) struct Stdio {
    input: tokio::sync::Mutex<Option<ChildStdin>>,
    process: Arc<Mutex<Option<Process>>>,
    inbox: Arc<Inbox>,
}

impl Stdio {
    pub(super) fn new(program: &Program, mut process: Process, inbox: &Arc<Inbox>) -> Self {
        let input = process.child.stdin().take();
        let output = process.child.stdout().take().expect("it is piped");
        let errors = process.child.stderr().take().expect("it is piped");
        let process = Arc::new(Mutex::new(Some(process)));
        let stdio = Self { input: input.into(), process: process.clone(), inbox: inbox.clone() };

        let (reader, limit, persistent) = (inbox.clone(), program.line_bytes, program.persistent);
        inbox.read(async move {
            let log = tokio::spawn(log(errors, reader.scrubber.clone()));
            let (cause, has_spoken) = drain(output, limit, &reader).await;
            process.lock().take();
            let last_words = tokio::time::timeout(LAST_WAIT, log).await;
            if let (Ok(Ok(last_words)), true) = (last_words, persistent || !has_spoken) {
                tracing::warn!(?last_words, "a tool's process has ended");
            }
            reader.end(cause);
        });
        stdio
    }
}

impl Wire for Stdio {
    fn send(&self, message: Value, _: PendingRequest) -> BoxFuture<'_, Result<(), Error>> {
        // It is never abandoned, since half a line would spoil the next one.
        Box::pin(async move {
            let line = format!("{message}\n");
            if let Some(input) = &mut *self.input.lock().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {
                return Ok(());
            }
            // The reader is about to learn why.
            self.inbox.ended.cancelled().await;
            Err(self.inbox.cause())
        })
    }

    fn finish(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.input.lock().await.take();
            self.inbox.ended.cancelled().await;
        })
    }

    fn close(&self) {
        self.process.lock().take();
    }
}

/// Hands every message to the inbox. Says why there are no more, and whether there were any.
async fn drain(output: ChildStdout, limit: usize, inbox: &Inbox) -> (Error, bool) {
    let (mut output, mut has_spoken) = (BufReader::new(output), false);
    loop {
        let line = line(&mut output, limit).await;
        let messages = match line.and_then(|line| message::read(&String::from_utf8_lossy(&line))) {
            Ok(messages) => messages,
            Err(cause) => return (cause, has_spoken),
        };
        for message in messages {
            has_spoken = true;
            inbox.accept(message, None).await;
        }
    }
}

/// Logs standard error at `debug`, and returns its last lines.
async fn log(errors: ChildStderr, scrubber: Arc<Scrubber>) -> VecDeque<String> {
    let (mut errors, mut last, mut is_rest) = (BufReader::new(errors), VecDeque::new(), false);
    loop {
        match line(&mut errors, LOG_LINE_BYTES).await {
            Err(Error::Disconnected) => return last,
            Err(_) => is_rest = true,
            Ok(_) if is_rest => is_rest = false,
            Ok(line) => {
                let line = scrubber.quote(&String::from_utf8_lossy(&line));
                tracing::debug!(line, "a tool's process says");
                last.push_back(line);
                last.drain(..last.len().saturating_sub(LAST_WORDS));
            }
        }
    }
}

async fn line(
    stream: &mut BufReader<impl AsyncRead + Unpin>,
    limit: usize,
) -> Result<Vec<u8>, Error> {
    let mut line = Vec::new();
    match stream.take((limit as u64).saturating_add(1)).read_until(b'\n', &mut line).await {
        Ok(0) | Err(_) => Err(Error::Disconnected),
        Ok(read) if read > limit && !line.ends_with(b"\n") => Err(Error::ReplyTooLarge(limit)),
        Ok(_) => Ok(line),
    }
}
