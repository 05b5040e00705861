//! Telling a client what a call waits for. Many clients restart their timeout when they hear.

use std::time::Duration;

use rmcp::{RoleServer, model::ProgressNotificationParam, service::RequestContext};

const INTERVAL: Duration = Duration::from_secs(1);

/// Runs `work`, and meanwhile reports its `status` if the request asked for progress.
pub(super) async fn reporting<T>(
    context: &RequestContext<RoleServer>,
    status: impl Fn() -> String,
    work: impl Future<Output = T>,
) -> T {
    let report = async {
        let token = context.meta.get_progress_token()?;
        for count in 1..=u32::MAX {
            tokio::time::sleep(INTERVAL).await;
            let update = ProgressNotificationParam::new(token.clone(), count.into());
            // This fails once the request is cancelled.
            context.peer.notify_progress(update.with_message(status())).await.ok()?;
        }
        Some(())
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        done = &mut work => done,
        _ = report => work.await,
    }
}
