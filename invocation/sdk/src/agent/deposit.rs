//! The life of a channel or a chequebook on chain. What differs between the two is in `contract`.

pub(crate) mod closing;
pub(crate) mod contract;
pub(crate) mod funding;
pub(crate) mod shortfall;
pub(crate) mod status;
