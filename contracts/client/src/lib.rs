#![doc = include_str!("../README.md")]

mod chain;
mod error;
mod registry;
mod signer;

pub use chain::{Balance, BlockRef, Chain, Options, Pending, Receipt, Token};
#[doc(hidden)]
pub use chain::{DryRun, Weight};
pub use error::Error;
#[doc(hidden)]
pub use registry::message;
pub use registry::{Batch, Cursor, Deployment, LoggedEvent, Paid, Registry, View};
pub use signer::{KeyError, Signer};
