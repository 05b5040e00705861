//! Which keys a document's operations need.

use std::collections::BTreeSet;

use serde_json::Value;
use url::Url;

use super::{
    document::{Document, NamedScheme, Version, list},
    operation::Operation,
    swagger,
};
use crate::upstream::Scheme;

/// The document's schemes that a gateway can send, by name.
pub(super) struct Security(pub(super) Vec<NamedScheme>);

/// Whether an operation can be called with some keys.
pub(super) enum Access {
    /// It can, and these keys are for other operations.
    Granted { without: Vec<String> },
    /// It needs these schemes besides one of the keys.
    Incomplete(Vec<String>),
    /// It needs these schemes, and takes none of the keys.
    Denied(Vec<String>),
}

impl Security {
    /// An access token is to have the scopes that `operations` ask for, and no others.
    pub(super) fn new(document: &Document, operations: &[Operation<'_>], endpoint: &Url) -> Self {
        let declared = match document.version {
            Version::Swagger2 => &document.root["securityDefinitions"],
            _ => &document.root["components"]["securitySchemes"],
        };
        let read = |(name, declared): (&String, &Value)| {
            let asked = operations.iter().flat_map(|it| list(it.security()));
            let scopes = asked.flat_map(|it| list(&it[name])).filter_map(Value::as_str);
            let declared = swagger::security_scheme(document.resolve(declared)?);
            Some((name.clone(), scheme(&declared, scopes.collect(), endpoint)?))
        };
        let mut schemes =
            Vec::from_iter(declared.as_object().into_iter().flatten().filter_map(read));
        schemes.sort_by(|ours, theirs| ours.0.cmp(&theirs.0));
        Self(schemes)
    }

    /// The first set of schemes that an operation asks for, and of its sets the smallest. With
    /// `only_required`, an operation that also takes no key asks for none.
    pub(super) fn usual(
        &self,
        operations: &[Operation<'_>],
        only_required: bool,
    ) -> Vec<NamedScheme> {
        let asked = |operation: &Operation<'_>| {
            let sets = requirements(operation);
            let sendable =
                sets.iter().filter(|set| only_required || !set.is_empty()).filter_map(|set| {
                    set.iter().map(|name| self.named(name).cloned()).collect::<Option<Vec<_>>>()
                });
            sendable.min_by_key(Vec::len).filter(|set| !set.is_empty())
        };
        operations.iter().find_map(asked).unwrap_or_default()
    }

    pub(super) fn access(&self, operation: &Operation<'_>, keys: &[NamedScheme]) -> Access {
        let is_declared =
            |key: &&NamedScheme| self.0.iter().any(|(name, _)| self.serves(key, name));
        let has = |name: &&String| keys.iter().any(|key| self.serves(key, name));
        let sets = requirements(operation);
        // Keys that the document does not know overrule it.
        if sets.is_empty() || !keys.iter().any(|key| is_declared(&key)) {
            return Access::Granted { without: Vec::new() };
        }
        if let Some(set) = sets.iter().filter(|set| set.iter().all(has)).max_by_key(|set| set.len())
        {
            let is_unused = |key: &&NamedScheme| !set.iter().any(|name| self.serves(key, name));
            let unused =
                keys.iter().filter(is_declared).filter(is_unused).filter(|_| !set.is_empty());
            return Access::Granted { without: unused.map(|(name, _)| name.clone()).collect() };
        }
        let lacking =
            |set: &[&String]| set.iter().copied().filter(|name| !has(name)).cloned().collect();
        match sets.iter().find(|set| set.iter().any(has)) {
            Some(set) => Access::Incomplete(lacking(set)),
            None => Access::Denied(lacking(&sets[0])),
        }
    }

    /// Whether the operation needs a scheme that no key can stand for.
    pub(super) fn is_unsendable(&self, operation: &Operation<'_>) -> bool {
        let sets = requirements(operation);
        !sets.is_empty() && sets.iter().all(|set| set.iter().any(|name| self.named(name).is_none()))
    }

    fn named(&self, name: &str) -> Option<&NamedScheme> {
        self.0.iter().find(|(declared, _)| declared == name)
    }

    /// A key serves the scheme that it is named for, or else any that is sent as it is.
    fn serves(&self, (key, sent): &NamedScheme, name: &str) -> bool {
        match self.named(key) {
            Some(_) => key == name,
            None => self.named(name).is_some_and(|(_, declared)| declared.is_like(sent)),
        }
    }
}

/// The sets of schemes of which the operation needs one.
fn requirements<'a>(operation: &Operation<'a>) -> Vec<Vec<&'a String>> {
    let sets = list(operation.security()).filter_map(Value::as_object);
    sets.map(|set| Vec::from_iter(BTreeSet::from_iter(set.keys()))).collect()
}

fn scheme(declared: &Value, scopes: BTreeSet<&str>, endpoint: &Url) -> Option<Scheme> {
    let text = |key| declared[key].as_str().unwrap_or_default();
    let token_url = declared["flows"]["clientCredentials"]["tokenUrl"].as_str();
    Some(match (text("type"), text("in"), text("scheme").to_lowercase().as_str(), token_url) {
        ("apiKey", "header", ..) => Scheme::Header(text("name").into()),
        ("apiKey", "query", ..) => Scheme::QueryParam(text("name").into()),
        ("apiKey", "cookie", ..) => Scheme::Cookie(text("name").into()),
        ("oauth2", _, _, Some(url)) => Scheme::ClientCredentials {
            token_url: endpoint.join(url).ok()?.into(),
            scopes: scopes.into_iter().map(Into::into).collect(),
        },
        ("http", _, "bearer", _) | ("oauth2" | "openIdConnect", ..) => Scheme::Bearer,
        ("http", _, "basic", _) => Scheme::Basic,
        ("http", _, other, _) if other != "digest" => Scheme::Header("Authorization".into()),
        _ => return None,
    })
}
