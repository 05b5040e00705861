//! What is taken out of a tool's functions before they are published, and kept by the gateway.

use std::collections::{BTreeMap, BTreeSet};

use toolbooth_transport::import::{http_url, label_servers};
use url::Url;

use super::{
    import::{Earlier, Imported},
    options::AddOptions,
};
use crate::{
    error::{Error, Result},
    fixed::{FixedArguments, is_same},
    folder::UpstreamSecrets,
};

pub(super) struct Unpublished {
    fixed: FixedArguments,
    servers: BTreeMap<String, Url>,
}

impl Unpublished {
    /// Takes them out of `imported`, and adds what the seller should know to its warnings.
    pub(super) fn take_from(
        imported: &mut Imported,
        earlier: &Earlier,
        options: &AddOptions,
    ) -> Result<Self> {
        let servers = take_servers(imported, earlier, options.import.source.is_some());
        let Imported { record, warnings, .. } = imported;
        if record.functions.is_empty() {
            return Err(Error::NoFunctions);
        }

        let before = earlier.private.fixed.clone().unwrap_or_default();
        let mut chosen = before.chosen.clone();
        if let Some(name) =
            options.unfix.iter().find(|it| !chosen.keys().any(|name| is_same(name, it)))
        {
            return Err(Error::InvalidSetting(format!("the argument {name:?} is not fixed")));
        }
        let replaced =
            Vec::from_iter(options.fix.iter().map(|(name, _)| name).chain(&options.unfix));
        chosen.retain(|name, _| !replaced.iter().any(|other| is_same(name, other)));
        chosen.extend(options.fix.iter().cloned());
        let fixed = FixedArguments::take_from(&mut record.functions, chosen)?;
        if let Some((name, _)) = options.fix.iter().find(|(name, _)| !fixed.applies(name)) {
            return Err(Error::UnknownArgument(name.clone()));
        }
        fixed.check_none_renamed(&before, earlier.functions(), &record.functions)?;
        warnings.extend(fixed.warnings(&record.functions));
        Ok(Self { fixed, servers })
    }

    pub(super) fn sealed_with(self, private: UpstreamSecrets) -> UpstreamSecrets {
        let servers = self.servers.into_iter().map(|(label, url)| (label, url.into())).collect();
        UpstreamSecrets { fixed: Some(self.fixed), servers: Some(servers), ..private }
    }
}

/// Every server gets the keys. So a new origin is taken only from a document that the seller
/// `has_named` just now.
fn take_servers(
    imported: &mut Imported,
    earlier: &Earlier,
    has_named: bool,
) -> BTreeMap<String, Url> {
    let Imported { record, warnings, .. } = imported;
    let approved =
        earlier.private.servers.iter().flatten().map(|(_, url)| url).chain(&record.endpoint);
    let approved = Vec::from_iter(approved.filter_map(|url| http_url(url)).map(|url| url.origin()));
    let is_approved = |url: &Url| approved.contains(&url.origin());
    let (servers, refused) =
        label_servers(&mut record.functions, |url| has_named || is_approved(url));

    warnings.extend(refused.iter().map(|name| {
        format!("{name} is left out: it has a new server, which --from-openapi DOCUMENT --include {name} approves")
    }));
    let new = servers
        .values()
        .filter(|url| !is_approved(url))
        .map(|url| url.origin().ascii_serialization());
    warnings.extend(BTreeSet::from_iter(new).iter().map(|origin| {
        format!("some operations are served by {origin}, which gets the tool's keys too")
    }));
    servers
}
