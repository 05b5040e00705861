//! The public data sets, and any number of tools made from them.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use toolbooth_protocol::{Address, Amount, Hash, ToolDefinition, ToolId, ToolType};

/// The number of creators among whom generated tools are shared.
pub(crate) const CREATORS: usize = 200;
/// The dearest generated tool costs ten of these.
pub(crate) const PRICE_STEP: u128 = Amount::TOKEN.0 / 10;

pub(crate) struct Corpus {
    /// Descriptions of real MCP servers.
    pub(crate) catalogue: Vec<ToolDefinition>,
    /// Real MCP servers with their functions.
    pub(crate) servers: Vec<ToolDefinition>,
    pub(crate) toole_tools: Vec<ToolDefinition>,
    pub(crate) toole_queries: Vec<Labelled>,
}

/// A need, with the name of the tool that meets it.
#[derive(Deserialize)]
pub(crate) struct Labelled {
    pub(crate) query: String,
    pub(crate) tool: String,
}

impl Corpus {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            catalogue: lines(&folder.join("catalogue.jsonl"))?,
            servers: lines(&folder.join("mcp-servers.jsonl"))?,
            toole_tools: lines(&folder.join("toole-tools.jsonl"))?,
            toole_queries: lines(&folder.join("toole-queries.jsonl"))?,
        })
    }

    /// The same tool for the same `number` in every run, with no functions. Its description joins
    /// halves of two real ones, and its name has a word of its own, so that neither texts nor the
    /// vocabulary merely repeat. Two in three are paid.
    pub(crate) fn tool(&self, number: usize) -> ToolDefinition {
        let dice = Hash::keccak(number.to_string()).0;
        let base = &self.catalogue[number % self.catalogue.len()];
        let [_, own, other] = self.parts(number);
        let description = format!("{own} {other}").trim().to_owned();

        let word: String = dice[18..26].iter().map(|byte| char::from(b'a' + byte % 26)).collect();
        let kind = [ToolType::Mcp, ToolType::McpSse, ToolType::Api][usize::from(dice[26] % 3)];
        let (name, url) = (format!("{}-{word}", base.name), format!("https://{word}.example"));
        let mut tool = ToolDefinition::new(name, "1.0.0", kind, &url, description, &base.category);
        tool.tool_id = ToolId(*dice.first_chunk().expect("a hash is longer than an id"));
        tool.capabilities = base.description.split(' ').filter_map(capability).take(3).collect();
        if !number.is_multiple_of(3) {
            tool.price_per_call = Amount(PRICE_STEP * u128::from(1 + dice[27] % 10));
            tool.creator_wallet = Some(creator(number));
            tool.gateway = (dice[28] < 192).then_some(url);
        }
        tool
    }

    /// The real name and the two halves that the tool is made from.
    pub(crate) fn parts(&self, number: usize) -> [String; 3] {
        let dice = Hash::keccak(number.to_string()).0;
        let pick = usize::from(u16::from_le_bytes([dice[16], dice[17]]));
        let [base, other] = [number, pick].map(|at| &self.catalogue[at % self.catalogue.len()]);
        let [own, other] = [base, other].map(|tool| Vec::from_iter(tool.description.split(' ')));
        [base.name.clone(), own[..own.len() / 2].join(" "), other[other.len() / 2..].join(" ")]
    }
}

/// Who owns, or is paid for, the tool with this number.
pub(crate) fn creator(number: usize) -> Address {
    let hash = Hash::keccak(format!("creator {}", number % CREATORS)).0;
    Address(*hash.first_chunk().expect("a hash is longer than an address"))
}

fn capability(word: &str) -> Option<String> {
    let plain = word.bytes().all(|byte| byte.is_ascii_alphabetic());
    (plain && (7..20).contains(&word.len())).then(|| word.to_lowercase())
}

fn lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let unreadable = || format!("cannot read {}", path.display());
    let text = fs::read_to_string(path).with_context(unreadable)?;
    let items: Result<Vec<T>, _> = text.lines().map(serde_json::from_str).collect();
    let items = items.with_context(unreadable)?;
    ensure!(!items.is_empty(), "{} is empty", path.display());
    Ok(items)
}
