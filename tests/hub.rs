//! The client and the command on a chain like Polkadot Hub, and the local chain's likeness to it.

mod accounts;
mod assets;
mod costs;
mod finality;
mod runtimes;

use crate::support::World;

/// Hub's token, with every transaction final at once.
async fn instant_hub() -> World {
    World::with(&["--like-hub", "--block-time", "instant", "--finality-lag", "0"]).await
}
