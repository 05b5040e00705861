//! A registry that is priced in an ERC-20: the local chain's dollar, and tokens that misbehave.

mod contract;
mod no_tokens;
mod story;
