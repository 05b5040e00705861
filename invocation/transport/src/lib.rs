#![doc = include_str!("../README.md")]

mod reach;

pub use reach::{Reach, http_client};
