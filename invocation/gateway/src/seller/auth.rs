//! How an upstream takes its key.

use std::str::FromStr;

use toolbooth_protocol::UpstreamAuth;
use toolbooth_transport::import::SECRET_LABEL;

/// A way to send the key, with the name to send it under if that is not the usual one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Auth {
    /// In `Authorization: Bearer`.
    Bearer,
    /// In a header: `X-API-Key`.
    Header(Option<String>),
    /// In a query parameter: `api_key`.
    QueryParam(Option<String>),
    /// In a command's environment.
    EnvVar(Option<String>),
}

impl FromStr for Auth {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once([':', '=']).unwrap_or((text, ""));
        let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
        match kind.trim().to_lowercase().replace('-', "_").as_str() {
            "bearer" if name.is_none() => Ok(Self::Bearer),
            "header" => Ok(Self::Header(name)),
            "query_param" | "query" => Ok(Self::QueryParam(name)),
            "env_var" | "env" => Ok(Self::EnvVar(name)),
            _ => Err("expected bearer, header[:NAME], query_param[:NAME] or env_var[:NAME]"),
        }
    }
}

impl Auth {
    /// The record's form. A name that was not given is that of `known`, or else the usual one.
    pub(super) fn resolve(self, known: Option<&UpstreamAuth>, variable: &str) -> UpstreamAuth {
        let sealed_secret_ref = SECRET_LABEL.into();
        match (self, known) {
            (Self::Bearer, Some(known @ UpstreamAuth::Bearer { .. }))
            | (Self::Header(None), Some(known @ UpstreamAuth::Header { .. }))
            | (Self::QueryParam(None), Some(known @ UpstreamAuth::QueryParam { .. }))
            | (Self::EnvVar(None), Some(known @ UpstreamAuth::EnvVar { .. })) => known.clone(),
            (Self::Bearer, _) => UpstreamAuth::Bearer { sealed_secret_ref },
            (Self::Header(name), _) => UpstreamAuth::Header {
                header_name: name.unwrap_or("X-API-Key".into()),
                sealed_secret_ref,
            },
            (Self::QueryParam(name), _) => UpstreamAuth::QueryParam {
                param_name: name.unwrap_or("api_key".into()),
                sealed_secret_ref,
            },
            (Self::EnvVar(name), _) => UpstreamAuth::EnvVar {
                env_var_name: name.unwrap_or(variable.into()),
                sealed_secret_ref,
            },
        }
    }
}
