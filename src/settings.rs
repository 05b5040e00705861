//! Options, from flags, then the environment, then the config file, then a running dev stack.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, ChequebookId, Hash};
use toolbooth_transport::keep_from_tools;

use crate::{failure::failure, typed_amount};

const DEFAULT_NODE: &str = "ws://127.0.0.1:9944";
const DEV_SIGNER: &str = "//Alice";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A node's WebSocket URL; repeat it for fallbacks [default: ws://127.0.0.1:9944]
    #[arg(long, global = true, env = "TOOLBOOTH_NODE", hide_env_values = true)]
    #[arg(value_name = "URL", value_delimiter = ',')]
    node: Vec<String>,
    /// The registry contract's address
    #[arg(long, global = true, env = "TOOLBOOTH_CONTRACT", value_name = "ADDR")]
    contract: Option<Address>,
    /// An indexer's URL
    #[arg(
        long,
        global = true,
        env = "TOOLBOOTH_INDEXER",
        hide_env_values = true,
        value_name = "URL"
    )]
    indexer: Option<String>,
    /// A key file, a key's name, or a secret URI such as //Alice
    #[arg(
        long,
        global = true,
        env = "TOOLBOOTH_SIGNER",
        hide_env_values = true,
        value_name = "KEY"
    )]
    signer: Option<String>,
    /// Where keys, payment secrets and the dev stack are kept
    #[arg(long, global = true, env = "TOOLBOOTH_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A TOML file with any of the five options above, or trust_code [default: config.toml in the data folder]
    #[arg(long, global = true, env = "TOOLBOOTH_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Pay only from this chequebook of someone else's, whose session key is the signer
    #[arg(long, global = true, env = "TOOLBOOTH_CHEQUEBOOK", value_name = "ID")]
    chequebook: Option<ChequebookId>,
    /// The code hash of your own build of the contract; else only a release's is sent anything
    #[arg(long, global = true, env = "TOOLBOOTH_TRUST_CODE", value_name = "HASH")]
    trust_code: Option<Hash>,
    /// The most storage deposit that one transaction may lock, in tokens
    #[arg(long, global = true, env = "TOOLBOOTH_MAX_DEPOSIT", default_value = "5")]
    #[arg(value_name = "X", value_parser = typed_amount::native)]
    max_deposit: Amount,
    /// The most of the registry's asset to give for one token, when it pays for fees and deposits
    #[arg(long, global = true, env = "TOOLBOOTH_MAX_RATE")]
    #[arg(value_name = "X", value_parser = Amount::from_tokens)]
    max_rate: Option<Amount>,
    /// How long to wait for a transaction's outcome
    #[arg(long, global = true, env = "TOOLBOOTH_TIMEOUT", default_value = "5m")]
    #[arg(value_name = "TIME", value_parser = duration)]
    timeout: Duration,
    /// Print JSON: one value, or a line each for lists and streams
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    /// One URL, or several with commas between them.
    node: Option<String>,
    contract: Option<Address>,
    indexer: Option<String>,
    signer: Option<String>,
    #[serde(alias = "data-dir")]
    data_dir: Option<PathBuf>,
    #[serde(alias = "trust-code")]
    trust_code: Option<Hash>,
}

pub(crate) struct Settings {
    pub(crate) nodes: Vec<String>,
    pub(crate) contract: Option<Address>,
    pub(crate) indexer: Option<String>,
    pub(crate) signer: Option<String>,
    pub(crate) chequebook: Option<ChequebookId>,
    pub(crate) data_dir: PathBuf,
    pub(crate) chain: toolbooth_client::Options,
}

impl Settings {
    pub(crate) fn resolve(flags: Flags) -> Result<Self> {
        let default_dir = dirs::data_dir().unwrap_or_default().join("toolbooth");
        let default_config = flags.data_dir.as_ref().unwrap_or(&default_dir).join("config.toml");
        let config = flags.config.or(default_config.exists().then_some(default_config));
        let file = config.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        let data_dir = flags.data_dir.or(file.data_dir).unwrap_or_else(|| default_dir.clone());

        // A key that the config file names is still there when a flag names another.
        let keys = [&flags.signer, &file.signer].into_iter().flatten().map(PathBuf::from);
        let files = keys.filter(|key| key.is_file()).chain(config);
        files.chain([default_dir, data_dir.clone()]).for_each(keep_from_tools);

        let mut nodes = flags.node;
        if let (true, Some(urls)) = (nodes.is_empty(), file.node) {
            nodes = urls.split(',').map(Into::into).collect();
        }
        // A dev stack's contract and signer mean nothing on another node.
        let dev = Endpoints::running_in(&data_dir)?
            .filter(|dev| nodes.is_empty() || nodes.contains(&dev.node));
        if nodes.is_empty() {
            nodes.push(dev.as_ref().map_or(DEFAULT_NODE, |dev| &dev.node).into());
        }

        let mut chain = toolbooth_client::Options::default();
        (chain.max_deposit, chain.patience) = (flags.max_deposit, flags.timeout);
        chain.max_rate = flags.max_rate;
        chain.trusted_code = flags.trust_code.or(file.trust_code);
        Ok(Self {
            nodes,
            chequebook: flags.chequebook,
            contract: flags.contract.or(file.contract).or(dev.as_ref().map(|dev| dev.contract)),
            signer: flags.signer.or(file.signer).or(dev.as_ref().map(|_| DEV_SIGNER.into())),
            indexer: flags.indexer.or(file.indexer).or(dev.map(|dev| dev.indexer)),
            data_dir,
            chain,
        })
    }
}

impl ConfigFile {
    fn read(path: &Path) -> Result<Self> {
        let invalid = |reason: String| failure!("InvalidConfig", "{}: {reason}", path.display());
        let bytes = fs::read(path).map_err(|error| invalid(error.to_string()))?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| invalid("it is not UTF-8: save it as UTF-8".into()))?;
        let mut file: Self =
            toml::from_str(&text).map_err(|error| invalid(describe(&text, &error)))?;
        file.data_dir = file.data_dir.map(|dir| in_home(&dir).unwrap_or(dir));
        file.signer = file.signer.map(|signer| match in_home(signer.trim().as_ref()) {
            Some(path) => path.display().to_string(),
            None => signer.trim().into(),
        });
        if file
            .signer
            .as_deref()
            .is_some_and(|signer| is_secret_uri(signer) && !signer.starts_with("//"))
        {
            return Err(invalid(
                "signer holds a secret: move it to a key file, and name that".into(),
            ));
        }
        Ok(file)
    }
}

/// The line and cause of an error. Its own display quotes the line, which may hold a secret.
fn describe(text: &str, error: &toml::de::Error) -> String {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let value = text.lines().nth(number - 1).and_then(|line| line.split_once('='));
    let in_value = before.rsplit('\n').next().is_some_and(|start| start.contains('='));
    let cause = match value.and_then(|(_, value)| value.trim_start().chars().next()) {
        Some('[') if in_value => "give one text in quotes, with commas between several nodes",
        Some(first) if in_value && !"\"'".contains(first) => "put the value in straight quotes",
        _ => error.message(),
    };
    format!("line {number}: {cause}")
}

/// What `~/PATH` means, since no shell expands it in a file. A folder really called `~` wins.
fn in_home(path: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix("~").ok().filter(|_| !path.exists())?;
    Some(dirs::home_dir()?.join(rest))
}

/// Whether a `--signer` is the secret itself, and not the name of a file that holds it.
pub(crate) fn is_secret_uri(signer: &str) -> bool {
    let looks_secret = ["//", "0x", "0X"].iter().any(|start| signer.starts_with(start))
        || signer.split_whitespace().count() >= 12;
    looks_secret && !Path::new(signer).is_file()
}

/// Reads a time such as `90s` or `24h`. A bare number is seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let positive = parsed.ok().filter(|duration| !duration.is_zero());
    positive.ok_or_else(|| "expected a time above zero, such as 90s, 10m or 24h".into())
}

/// Reads a time as whole seconds.
pub(crate) fn seconds(text: &str) -> Result<u32, String> {
    duration(text)?.as_secs().try_into().map_err(|_| "that time is too long".into())
}

/// Where a dev stack answers.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoints {
    pub(crate) node: String,
    pub(crate) contract: Address,
    pub(crate) treasury: Address,
    pub(crate) indexer: String,
    pub(crate) gateway: String,
}

impl Endpoints {
    /// A running stack keeps this file locked, so one that was killed is not taken for running.
    pub(crate) fn path(data_dir: &Path) -> PathBuf {
        data_dir.join("dev/running.json")
    }

    fn running_in(data_dir: &Path) -> io::Result<Option<Self>> {
        let Ok(file) = File::open(Self::path(data_dir)) else { return Ok(None) };
        match file.try_lock_shared() {
            // The file is empty until the stack is ready.
            Err(TryLockError::WouldBlock) => Ok(serde_json::from_reader(file).ok()),
            Err(TryLockError::Error(error)) => Err(error),
            Ok(()) => Ok(None),
        }
    }
}
