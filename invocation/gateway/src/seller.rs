//! What a tool's owner does with a gateway: add a tool to it, and hand a tool over.

mod add;
mod auth;
mod handover;
mod import;

use toolbooth_client::{Registry, Signer};

pub use self::{
    add::{AddOptions, Added},
    auth::Auth,
    import::{Import, Imported, Source},
};
use crate::folder::Folder;

/// Acts on a registry as `signer`, and on the gateway that is kept in a folder.
#[derive(Clone)]
pub struct Seller {
    registry: Registry,
    signer: Signer,
    folder: Folder,
}

impl Seller {
    /// `signer` owns the tools, and pays the fees. The gateway need not be running.
    pub fn new(registry: Registry, signer: Signer, folder: Folder) -> Self {
        Self { registry, signer, folder }
    }
}
