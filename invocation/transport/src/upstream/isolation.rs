//! What keeps a tool's process from its host's secrets, and one caller's files from another's.

mod environment;
mod grants;
mod homes;
mod installation;
mod packages;
mod sandbox;

pub use self::grants::{Isolation, keep_from_tools};
pub(super) use self::{
    environment::inherited,
    grants::Grants,
    homes::{Home, Homes},
    packages::{prepare_npx, settings_for, share_packages},
};
