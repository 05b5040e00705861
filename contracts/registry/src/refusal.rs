//! Ending a message with an error.
//!
//! Each `?` copies its error to the caller, and every transaction pays for that code as proof. So a
//! message stops where it is refused, with the output that returning the error would have had.

use ink::{MessageResult, env::ReturnFlags};
use toolbooth_protocol::ToolError;

/// Reverts all that the message has done.
#[allow(unreachable_code, reason = "off chain, ink! returns from `return_value`")]
pub(crate) fn refuse(error: &ToolError) -> ! {
    let output: MessageResult<Result<(), &ToolError>> = Ok(Err(error));
    ink::env::return_value(ReturnFlags::REVERT, &output);
    unreachable!("off chain, the contract is compiled only for its metadata")
}

/// Refuses with `error` unless `condition` holds.
#[inline(always)]
pub(crate) fn require(condition: bool, error: ToolError) {
    if !condition {
        refuse(&error)
    }
}

pub(crate) trait OrRefuse<T> {
    /// The value, or else the message is refused with the error.
    fn or_refuse(self) -> T;
}

impl<T> OrRefuse<T> for Result<T, ToolError> {
    #[inline(always)]
    fn or_refuse(self) -> T {
        match self {
            Ok(value) => value,
            Err(ref error) => refuse(error),
        }
    }
}
