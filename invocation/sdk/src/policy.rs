//! What an agent's owner allows.

pub(crate) mod approver;
pub(crate) mod budget;
pub(crate) mod limits;
pub(crate) mod outlay;
pub(crate) mod pin;
