//! The most that each party can lose: the rows of `docs/reference/security.md` that no other story shows.

mod agent;
mod creator;
mod treasury;
