//! Paying for a call with a transaction, or with a signature on a deposit.

pub(crate) mod direct;
pub(crate) mod signed;
