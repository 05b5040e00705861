//! Why a toolset cannot be used.

use std::{io, path::PathBuf};

use crate::foreign;

/// Characters of a key, or of a reason that quotes a value, which an error repeats.
const QUOTED_CHARS: usize = 300;

/// A toolset that cannot be read or stored.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum ToolsetError {
    #[error("{place}: {reason}")]
    InvalidToolset { place: String, reason: String },
    #[error("no toolset called {0:?} is installed: run `toolbooth toolset install PATH`")]
    NotInstalled(String),
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

impl ToolsetError {
    /// The error's name, such as `InvalidToolset`.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub(super) fn invalid(place: impl AsRef<str>, reason: impl AsRef<str>) -> Self {
        let [place, reason] =
            [place.as_ref(), reason.as_ref()].map(|text| foreign::line(text, QUOTED_CHARS));
        Self::InvalidToolset { place, reason }
    }
}
