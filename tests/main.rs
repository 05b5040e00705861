//! End-to-end tests on the real node: a module for each story.

mod agent;
mod bridge;
mod channels;
mod dapp;
mod examples;
mod explorer;
mod gateway;
mod guides;
mod hub;
mod indexer;
mod install;
mod interop;
mod lifecycle;
mod losses;
mod payments;
mod records;
mod refusals;
mod sending;
mod stack;
mod stored;
mod support;
mod toolsets;
mod wallets;
mod weights;
mod x402;
