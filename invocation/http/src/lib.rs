//! What keeps an HTTP server up when anyone can reach it: limits on its connections, on each
//! request's head and body, and on the memory of all requests together.

mod body;
mod connections;
mod json;
mod memory;
mod stream;

pub use body::{BodyError, read_body};
pub use connections::serve;
pub use json::json_memory;
pub use memory::{Exhausted, Lease, MemoryBudget};
