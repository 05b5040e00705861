//! End-to-end tests on the real node: a module for each story.

mod dapp;
mod indexer;
mod lifecycle;
mod payments;
mod records;
mod refusals;
mod sending;
mod stack;
mod support;
mod wallets;
mod weights;
