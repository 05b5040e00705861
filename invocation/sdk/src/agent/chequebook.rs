//! A chequebook's life on chain: deposits, what its status is, and closing.

pub(crate) mod closing;
pub(crate) mod deposits;
pub(crate) mod status;
