//! Toolsets: instructions for a model, with the tools and capabilities that they need.

mod allowed_tools;
mod capability;
mod error;
mod file;
mod installed;
mod yaml;

pub use self::{
    capability::Capability, error::ToolsetError, file::ToolsetFile, installed::InstalledToolset,
};
