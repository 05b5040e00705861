//! The tests that need rig. Those of the agent run the `toolbooth` command, so build that first.

mod agent;
mod content;
mod order;
mod stack;
