//! TOOLSET.md: YAML frontmatter, then instructions.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    path::{self, Path, PathBuf},
};

use serde::Serialize;

use super::{
    Capability, ToolsetError, allowed_tools, capability,
    yaml::{self, Node},
};

const FILE_NAMES: [&str; 2] = ["TOOLSET.md", "SKILL.md"];
const FENCE: &str = "---";
const RESERVED_PREFIX: &str = "stellar-agent-";

const FILE_BYTES: usize = 256 * 1024;
const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 1024;
const COMPATIBILITY_CHARS: usize = 500;

type Result<T> = std::result::Result<T, ToolsetError>;

/// A valid TOOLSET.md or SKILL.md.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolsetFile {
    /// Its name, which is also its folder's.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Its licence.
    pub license: Option<String>,
    /// What it needs from its host.
    pub compatibility: Option<String>,
    /// Its `metadata` as written, the list of capabilities included.
    pub metadata: BTreeMap<String, String>,
    /// The only registry tools that it may use. `None` narrows nothing.
    pub allowed_tools: Option<Vec<String>>,
    /// What it may do.
    pub capabilities: BTreeSet<Capability>,
    /// The Markdown after the frontmatter, as written.
    pub instructions: String,
    /// The keys that had no effect, being unknown or of the wrong shape.
    pub ignored_keys: Vec<String>,
    /// The whole file, which is what installing it pins.
    #[serde(skip)]
    pub(super) text: String,
}

impl ToolsetFile {
    /// Reads a toolset from its folder, or from the file itself.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let file = locate(path.as_ref())?;
        let failed = |source| ToolsetError::Io { path: file.clone(), source };
        let mut bytes = Vec::new();
        let opened = File::open(&file).map_err(failed)?;
        opened.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        Self::parse(&bytes, &folder_name(&file).map_err(failed)?)
    }

    /// Reads the content of a file that is in a folder called `folder`.
    pub fn parse(content: &[u8], folder: &str) -> Result<Self> {
        ensure(content.len() <= FILE_BYTES, "the file", "it passes the limit of 256 KiB")?;
        let text = str::from_utf8(content)
            .map_err(|_| ToolsetError::invalid("the file", "it is not UTF-8: save it as UTF-8"))?;
        let (frontmatter, instructions) = split(text.strip_prefix('\u{feff}').unwrap_or(text))?;
        let mut keys = match yaml::read(frontmatter)? {
            Some(Node::Map(pairs)) => unique(pairs)?,
            _ => {
                return Err(ToolsetError::invalid("frontmatter", "write it as `key: value` lines"));
            }
        };

        let [name, description, license, compatibility] =
            ["name", "description", "license", "compatibility"].map(|key| {
                take_if(&mut keys, key, |node| matches!(node, Node::Text(_)))?.into_text()
            });
        let metadata = match take_if(&mut keys, "metadata", |node| matches!(node, Node::Map(_))) {
            Some(Node::Map(pairs)) => metadata(pairs)?,
            _ => BTreeMap::new(),
        };
        let required = |key| ToolsetError::invalid(key, "it is required, as text");
        let file = Self {
            name: name.ok_or_else(|| required("name"))?,
            description: description.ok_or_else(|| required("description"))?,
            license,
            compatibility,
            capabilities: capability::parse(metadata.get(capability::KEY).map_or("", |list| list))?,
            metadata,
            allowed_tools: allowed_tools::read(keys.remove(allowed_tools::KEY), frontmatter)?,
            instructions: instructions.into(),
            ignored_keys: keys.into_keys().collect(),
            text: text.into(),
        };
        file.check(folder)?;
        Ok(file)
    }

    fn check(&self, folder: &str) -> Result<()> {
        check_name(&self.name)?;
        let mismatch = format!("it is {:?}, but the folder is {folder:?}: rename one", self.name);
        ensure(self.name == folder, "name", &mismatch)?;
        ensure(!self.description.trim().is_empty(), "description", "it is blank")?;
        at_most(DESCRIPTION_CHARS, "description", &self.description)?;
        at_most(COMPATIBILITY_CHARS, "compatibility", self.compatibility.as_deref().unwrap_or(""))
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    let rule = "use words of a-z and 0-9, with one hyphen between them";
    ensure(name.split('-').all(is_word), "name", rule)?;
    at_most(NAME_CHARS, "name", name)
}

fn locate(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let found = FILE_NAMES.map(|name| path.join(name)).into_iter().find(|file| file.exists());
    found.ok_or_else(|| {
        let reason = format!("it holds no {}, in that letter case", FILE_NAMES.join(" or "));
        ToolsetError::Io { path: path.into(), source: io::Error::other(reason) }
    })
}

/// A folder that is a link goes by the link's name.
fn folder_name(file: &Path) -> io::Result<String> {
    let mut folder = path::absolute(file)?;
    folder.pop();
    if folder.file_name().is_none() {
        folder = folder.canonicalize()?;
    }
    Ok(folder.file_name().unwrap_or_default().to_string_lossy().into())
}

/// The frontmatter, and what follows it. With no closing fence, all of it is frontmatter.
fn split(text: &str) -> Result<(&str, &str)> {
    let opening = text.split_inclusive('\n').next().unwrap_or_default();
    let rule = "it must be `---` alone, with no blank line before it and no space around it";
    ensure(matches!(opening.strip_prefix(FENCE), Some("\n" | "\r\n")), "line 1", rule)?;

    let rest = &text[opening.len()..];
    let mut start = 0;
    for line in rest.split_inclusive('\n') {
        if line.trim_ascii_end() == FENCE {
            return Ok((&rest[..start], &rest[start + line.len()..]));
        }
        start += line.len();
    }
    Ok((rest, ""))
}

fn unique(pairs: Vec<(Node, Node)>) -> Result<BTreeMap<String, Node>> {
    let mut map = BTreeMap::new();
    for (key, value) in pairs {
        let key = text(key, "frontmatter", "every key must be text")?;
        ensure(!map.contains_key(&key), &key, "it is given twice: keep one")?;
        map.insert(key, value);
    }
    Ok(map)
}

fn take_if(keys: &mut BTreeMap<String, Node>, key: &str, fits: fn(&Node) -> bool) -> Option<Node> {
    keys.get(key).is_some_and(fits).then(|| keys.remove(key))?
}

fn metadata(pairs: Vec<(Node, Node)>) -> Result<BTreeMap<String, String>> {
    let entry = |(key, value): (String, Node)| {
        let reserved = key.starts_with(RESERVED_PREFIX) && key != capability::KEY;
        let rule = format!("only {} may start with {RESERVED_PREFIX}", capability::KEY);
        ensure(!reserved, &key, &rule)?;
        let value = text(value, &key, "metadata holds only text: write it on one line")?;
        Ok((key, value))
    };
    unique(pairs)?.into_iter().map(entry).collect()
}

fn text(node: Node, place: &str, reason: &str) -> Result<String> {
    node.into_text().ok_or_else(|| ToolsetError::invalid(place, reason))
}

fn at_most(limit: usize, place: &str, text: &str) -> Result<()> {
    ensure(text.chars().count() <= limit, place, &format!("it passes {limit} characters"))
}

fn ensure(holds: bool, place: &str, reason: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(ToolsetError::invalid(place, reason)) }
}
