//! The Polkadot SDK's development runtime for pallet-revive, as a WebAssembly module.

#![no_std]

pub use revive_dev_runtime::*;
