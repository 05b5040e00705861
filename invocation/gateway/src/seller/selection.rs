//! Which of a tool's functions are sold.

use toolbooth_protocol::{Function, ToolDefinition};

use super::import::Import;
use crate::{
    error::{Error, Result},
    folder::Selection,
};

impl Import {
    pub(super) fn chooses(&self) -> bool {
        !self.only.is_empty() || !self.exclude.is_empty()
    }

    /// What the seller chooses now, on top of `earlier`.
    pub(super) fn selection(&self, mut earlier: Selection) -> Selection {
        if !self.only.is_empty() {
            earlier.only = self.only.clone();
        }
        earlier.exclude.retain(|name| !self.only.contains(name) && !self.exclude.contains(name));
        earlier.exclude.extend(self.exclude.iter().cloned());
        earlier.own_endpoint |= self.endpoint.is_some();
        earlier
    }

    /// Refuses a choice that names something else than `offered`. A misspelt exclusion would sell
    /// what was meant to be withheld.
    pub(super) fn check_named(&self, offered: &[String]) -> Result {
        let lacking = self.only.iter().chain(&self.exclude).find(|name| !offered.contains(name));
        lacking.map_or(Ok(()), |name| Err(Error::UnknownFunction(name.clone())))
    }
}

impl Selection {
    /// What stands of `stored` for the registered `record`. Unless this gateway knows how its
    /// functions were chosen, any other may have been withheld.
    pub(super) fn of(record: &ToolDefinition, stored: Option<Selection>) -> Self {
        match stored {
            Some(stored) if stored.manifest == record.manifest_hash => stored,
            stored => Self { only: names(&record.functions), ..stored.unwrap_or_default() },
        }
    }

    pub(super) fn keeps(&self, name: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|it| it == name);
        (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.exclude)
    }

    /// It refuses to keep none, since a record with no functions sells all that its upstream has.
    pub(super) fn apply(&self, functions: &mut Vec<Function>) -> Result {
        functions.retain(|function| self.keeps(function.name()));
        if functions.is_empty() { Err(Error::NoFunctions) } else { Ok(()) }
    }
}

pub(super) fn names(functions: &[Function]) -> Vec<String> {
    functions.iter().map(|function| function.name().into()).collect()
}
