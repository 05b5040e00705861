//! `allowed-tools`. Without it a toolset allows every tool, so nothing like it is ever ignored.

use super::{ToolsetError, yaml::Node};

pub(super) const KEY: &str = "allowed-tools";
/// Typing slips within which another key is taken for a misspelling.
const SLIPS: usize = 2;

/// The names in the key's value, or `None` if the file plainly sets no restriction.
pub(super) fn read(
    value: Option<Node>,
    frontmatter: &str,
) -> Result<Option<Vec<String>>, ToolsetError> {
    let shape = || ToolsetError::invalid(KEY, "give names with spaces between, or a list");
    let is_given = value.is_some();
    match value {
        Some(Node::List(names)) => names
            .into_iter()
            .map(Node::into_text)
            .collect::<Option<_>>()
            .map(Some)
            .ok_or_else(shape),
        Some(Node::Map(_)) => Err(shape()),
        Some(Node::Text(line)) if !line.trim_ascii().is_empty() => {
            let names = line.split(|c: char| c == ',' || c.is_ascii_whitespace());
            Ok(Some(names.filter(|name| !name.is_empty()).map(Into::into).collect()))
        }
        _ => {
            let mut alike = keys_at_any_depth(frontmatter).filter(|key| is_alike(key));
            // A blank `allowed-tools` is itself one of them.
            let Some(key) = alike.nth(usize::from(is_given)) else { return Ok(None) };
            let reason = format!(
                "it would be ignored, and every tool allowed: write `{KEY}:` once, at the start of a line"
            );
            Err(ToolsetError::invalid(key.trim(), reason))
        }
    }
}

/// From the text, since YAML makes a line that is indented by mistake part of the value above it.
fn keys_at_any_depth(frontmatter: &str) -> impl Iterator<Item = &str> {
    let lines = frontmatter.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split(['{', ','])).filter_map(|part| Some(part.split_once(':')?.0))
}

fn is_alike(key: &str) -> bool {
    let letters = key.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let others = ["tools", "allowed", "toolsallowed", "permittedtools", "disallowedtools"];
    others.contains(&letters.as_str())
        || (letters.len() <= KEY.len() + SLIPS
            && strsim::damerau_levenshtein(&letters, "allowedtools") <= SLIPS)
}
