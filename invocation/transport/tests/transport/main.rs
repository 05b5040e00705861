//! The transport crate, against mocks on loopback.
