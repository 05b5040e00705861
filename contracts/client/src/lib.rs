#![doc = include_str!("../README.md")]

mod chain;
mod error;
mod registry;
mod signer;

pub use chain::{
    AssetCost, Balance, BlockRef, Chain, Cost, Erc20, Options, Pending, Receipt, Token, Wait,
};
#[doc(hidden)]
pub use chain::{DryRun, Weight, node_url};
pub use error::Error;
#[doc(hidden)]
pub use registry::message;
pub use registry::{
    Action, Batch, ChequesClaimed, Claimed, Closes, Cursor, Deployment, Ending, Finished,
    LoggedEvent, Opened, OpenedChequebook, Paid, Registry, ShortfallsPaid, View,
};
pub use signer::{KeyError, Signer};
