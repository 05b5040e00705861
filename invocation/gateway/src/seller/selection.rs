//! Which of a tool's functions are sold.

use toolbooth_protocol::Function;

use super::source::Import;
use crate::error::{Error, Result};

impl Import {
    pub(super) fn chooses(&self) -> bool {
        [&self.only, &self.include, &self.exclude].iter().any(|names| !names.is_empty())
    }

    /// The names to sell, and the others. `offered` has each function's name and any operation.
    /// Unless the seller names others, they are those `sold` so far, or all of a new tool's.
    pub(super) fn select(
        &self,
        offered: &[(String, String)],
        sold: Option<&[String]>,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let (only, include) = (named(&self.only, offered)?, named(&self.include, offered)?);
        let exclude = named(&self.exclude, offered)?;
        let start = if only.is_empty() { sold } else { Some(&only[..]) };
        let is_kept = |name: &String| {
            (start.is_none_or(|it| it.contains(name)) || include.contains(name))
                && !exclude.contains(name)
        };
        let (kept, others): (Vec<_>, _) = offered.iter().map(|it| it.0.clone()).partition(is_kept);
        // A record with no functions sells all that its upstream has.
        if kept.is_empty() && !offered.is_empty() {
            Err(Error::NoFunctions)
        } else {
            Ok((kept, others))
        }
    }
}

/// The functions that `choices` name. Each must name some, since a misspelt exclusion would sell
/// what was meant to be withheld.
fn named(choices: &[String], offered: &[(String, String)]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for choice in choices {
        let (method, path) = choice.split_once(' ').unwrap_or(("", choice));
        let is_meant = |(name, operation): &&(String, String)| {
            name == choice
                || operation.split_once(' ').is_some_and(|(own_method, own_path)| {
                    own_path == path.trim()
                        && (method.is_empty() || method.eq_ignore_ascii_case(own_method))
                })
        };
        let before = names.len();
        names.extend(offered.iter().filter(is_meant).map(|(name, _)| name.clone()));
        if names.len() == before {
            return Err(Error::UnknownFunction(choice.clone()));
        }
    }
    Ok(names)
}

pub(super) fn names(functions: &[Function]) -> Vec<String> {
    functions.iter().map(|function| function.name().into()).collect()
}
