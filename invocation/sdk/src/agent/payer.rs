//! A type for each way to pay for a call.

pub(crate) mod cheque;
pub(crate) mod direct;
pub(crate) mod voucher;
