//! How a command fails: the error's name, then its cause and remedy, on standard error.

use crate::{currency, output};

/// An error that this program raises itself.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) name: &'static str,
    pub(crate) message: String,
}

/// Makes an `anyhow::Error` from a name and a formatted message.
macro_rules! failure {
    ($name:expr, $($message:tt)+) => {
        anyhow::Error::new($crate::failure::Failure { name: $name, message: format!($($message)+) })
    };
}
pub(crate) use failure;

pub(crate) fn report(error: &anyhow::Error) {
    // A cause that its parent already quotes is said once.
    let text = |error: &(dyn std::error::Error + 'static)| match error.downcast_ref() {
        Some(error) => toolbooth_sdk::Error::message_in(error, currency::word()),
        None => error.to_string(),
    };
    let mut message = text(error.as_ref());
    for cause in error.chain().skip(1).map(text) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    output::note(format!("error: {}: {message}", name(error)));
}

fn name(error: &anyhow::Error) -> &'static str {
    #[cfg(feature = "devnet")]
    if error.is::<toolbooth_devnet::Error>() {
        return "DevnetFailed";
    }
    None.or_else(|| error.downcast_ref::<Failure>().map(|error| error.name))
        .or_else(|| error.downcast_ref().map(toolbooth_client::Error::name))
        .or_else(|| error.downcast_ref().map(toolbooth_gateway::Error::name))
        .or_else(|| error.downcast_ref().map(toolbooth_indexer::Error::name))
        .or_else(|| error.downcast_ref().map(toolbooth_sdk::Error::name))
        .or_else(|| error.downcast_ref().map(toolbooth_sdk::MarketError::name))
        .or_else(|| error.downcast_ref().map(toolbooth_sdk::ToolsetError::name))
        .or_else(|| error.downcast_ref().map(toolbooth_transport::Error::name))
        .or_else(|| error.downcast_ref().map(toolbooth_protocol::ToolError::name))
        .or_else(|| error.is::<toolbooth_protocol::RecordError>().then_some("InvalidRecord"))
        .or_else(|| error.is::<toolbooth_client::KeyError>().then_some("InvalidKey"))
        .or_else(|| error.is::<std::io::Error>().then_some("Io"))
        .unwrap_or("Failed")
}
