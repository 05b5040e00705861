//! Says on standard error what a command is waiting for.

use std::{collections::BTreeSet, time::Duration};

use toolbooth_client::Chain;

use crate::output;

/// A wait that ends sooner needs no explanation.
const QUIET_PERIOD: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Prints a line as each kind of wait on `chain` begins, for as long as the program runs.
pub(crate) fn report(chain: Chain) {
    tokio::spawn(async move {
        let mut shown = BTreeSet::new();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let long = chain.waiting().into_iter().filter(|wait| wait.elapsed() >= QUIET_PERIOD);
            let current: BTreeSet<_> = long.map(|wait| wait.to_string()).collect();
            current.difference(&shown).for_each(|wait| output::note(format!("{wait}...")));
            shown = current;
        }
    });
}
