//! What the SDK does without a chain.

mod bridge;
mod indexer;
mod names;
mod providers;
mod set;
mod support;
mod toolset_files;
mod toolset_oracle;
mod wallet;
