//! Where a document's operations are served.

use serde_json::Value;
use url::Url;

use super::{
    document::{Document, Unfit, Version, scalar},
    operation::Operation,
    swagger,
};
use crate::{error::Error, import::record::invalid, reach::Reach};

/// Variables in a server's URL.
const VARIABLES: usize = 16;

pub(super) struct Servers {
    /// The record's endpoint.
    pub(super) endpoint: Url,
    /// The document's own first server, which the endpoint may stand in for.
    declared: Option<Url>,
}

impl Servers {
    pub(super) fn new(
        document: &Document,
        operations: &[Operation<'_>],
        endpoint: Option<&Url>,
    ) -> Result<Self, Error> {
        let first = match document.version {
            Version::Swagger2 => swagger::server(document),
            _ => document.root["servers"][0].clone(),
        };
        let base = document.found_at.as_ref();
        let declared = url(&first, base);
        let of_operation = || operations.iter().find_map(|it| url(it.server()?, base));
        let endpoint = endpoint.cloned().or(declared.clone()).or_else(of_operation);
        let endpoint = endpoint
            .ok_or_else(|| invalid("the document gives no full server URL: name the endpoint"))?;
        Reach::Anywhere.check(&endpoint)?;
        Ok(Self { endpoint, declared })
    }

    /// The operation's server, unless that is the endpoint. One at the origin of the document's
    /// first server moves with it.
    pub(super) fn of(&self, operation: &Operation<'_>) -> Result<Option<Url>, Unfit> {
        let Some(server) = operation.server() else { return Ok(None) };
        let declared = self.declared.as_ref().unwrap_or(&self.endpoint);
        let base = operation.document.found_at.as_ref().unwrap_or(declared);
        let own = url(server, Some(base)).ok_or("has a server with no full http or https URL")?;
        if own.origin() != declared.origin() {
            return Ok(Some(own));
        }
        let [path, usual, chosen] =
            [&own, declared, &self.endpoint].map(|url| url.path().trim_end_matches('/'));
        let mut moved = self.endpoint.clone();
        match path.strip_prefix(usual) {
            Some("") => return Ok(None),
            Some(rest) if rest.starts_with('/') => moved.set_path(&format!("{chosen}{rest}")),
            _ => moved.set_path(path),
        }
        Ok(Some(moved))
    }
}

/// A server's URL, with each variable at its default.
fn url(server: &Value, base: Option<&Url>) -> Option<Url> {
    let mut text = server["url"].as_str().unwrap_or("/").trim().to_owned();
    for (name, variable) in server["variables"].as_object().into_iter().flatten().take(VARIABLES) {
        let value = scalar(variable.get("default").unwrap_or(&variable["enum"][0]));
        text = text.replacen(&format!("{{{name}}}"), &value.replace('{', "%7B"), VARIABLES);
    }
    let url = Url::options().base_url(base).parse(&text).ok();
    url.filter(|url| !text.contains('{') && matches!(url.scheme(), "http" | "https"))
}
