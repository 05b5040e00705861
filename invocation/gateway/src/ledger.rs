//! What has been charged, on disk before anyone is told.
//!
//! A gateway decides from debts and reservations in its memory, and a charge counts there only once
//! it is on disk. With SQLite that is all: a crash ends each call unanswered, so its payment is good
//! again. With PostgreSQL each process has a copy, and they take turns to change it. A turn is one
//! transaction, which reads what the others changed, applies the same rules, and writes the result.

mod answers;
mod commit;
mod debt;
mod debts;
mod history;
mod hold;
mod jobs;
mod live;
mod lock;
mod memos;
mod payment;
mod processes;
mod replica;
mod reservation;
#[cfg(test)]
pub(crate) mod samples;
mod sends;
mod tables;
#[cfg(test)]
mod tests;
mod turns;
mod week;

pub(crate) use self::{
    debt::{Debt, DebtId, DepositId, OnChain, Signed, Usage},
    debts::Debts,
    history::{Claimed, Fee, History, Sales, fees},
    jobs::{JobAdded, JobRow},
    live::{DISK_FULL, Ledger, check_room, database_down},
    lock::{LedgerLock, SHARED_HOME, home},
    payment::{DirectPayment, PaymentId, Spent},
    reservation::Reservation,
    sends::{COMMAND, PATIENCE},
    tables::Progress,
    week::Flow,
};
