//! A rig agent that buys tools from a Toolbooth registry.

use rig_agent::{Agent, AgentBuilder};
use rig_core::{DynModel, operation::Completion};
use toolbooth_sdk::{Extensions, Market};

/// An agent that searches `market` and pays for what it needs, within the owner's policy.
pub fn shopper(model: impl Into<DynModel<Completion>>, market: &Market) -> Agent {
    AgentBuilder::new(model)
        .preamble("Find a tool for the task, read its description, then call it.")
        .dynamic_tools(market.registry_tools().to_rig(&Extensions::new()))
        .default_max_turns(10)
        .build()
}
