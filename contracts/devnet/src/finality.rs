//! Finality that comes some time after each block, as on a parachain.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use sc_client_api::BlockchainEvents;
use tokio::time::sleep;

use crate::sealing::Sealer;

/// Finalizes each height `lag` after a block reached it, until the node stops.
pub(crate) fn finalize_late(sealer: Sealer, lag: Duration) -> impl Future<Output = ()> {
    // Subscribing before the task runs misses no block.
    let imported = sealer.client.import_notification_stream();
    let mut due = imported
        .map(move |block| {
            let number = block.header.number;
            sleep(lag).map(move |()| number)
        })
        .buffered(usize::MAX);
    async move {
        while let Some(number) = due.next().await {
            sealer.finalize(number).await;
        }
    }
}
