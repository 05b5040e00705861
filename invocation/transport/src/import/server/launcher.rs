//! The command that fetches and runs a `server.json` package.

use serde_json::Value;
use url::{Position, Url};

pub(super) struct Launcher {
    pub(super) command: &'static str,
    /// Its own words, such as `run`, which come first.
    options: Vec<String>,
    identifier: String,
    /// The package with its version, as the command takes it.
    target: Vec<String>,
}

impl Launcher {
    pub(super) fn of(package: &Value) -> Option<Self> {
        let identifier = package["identifier"].as_str().filter(|name| !name.starts_with('-'))?;
        let version = package["version"].as_str().filter(|version| !version.is_empty());
        let pinned = |mark: &str| match version {
            Some(version) if mark == "@" || version != "latest" => {
                format!("{identifier}{mark}{version}")
            }
            _ => identifier.into(),
        };
        let registry = package["registryBaseUrl"].as_str().and_then(|url| Url::parse(url).ok());
        let registry = registry.filter(|url| !is_usual(url));
        let base = registry.as_ref().map(|url| url.as_str().trim_end_matches('/'));
        let index =
            base.map(|base| format!("--index-url={}/simple", base.trim_end_matches("/simple")));
        let npm = base.map(|base| format!("--registry={base}"));

        let (command, options, source, target): (_, &[&str], _, _) =
            match (package["registryType"].as_str()?, package["runtimeHint"].as_str()) {
                ("npm", Some("bunx")) if npm.is_none() => ("bunx", &[], None, vec![pinned("@")]),
                ("npm", _) => ("npx", &["-y"], npm, vec![pinned("@")]),
                ("pypi", Some("pipx")) => ("pipx", &["run"], index, vec![pinned("==")]),
                ("pypi", _) => ("uvx", &[], index, vec![pinned("@")]),
                ("nuget", _) => {
                    let source = base.map(|base| format!("--source={base}"));
                    ("dnx", &["--yes"], source, vec![pinned("@"), "--".into()])
                }
                ("oci", hint) => {
                    let command = if hint == Some("podman") { "podman" } else { "docker" };
                    (
                        command,
                        &["run", "-i", "--rm"],
                        None,
                        vec![image(identifier, version, registry)],
                    )
                }
                _ => return None,
            };
        let options = options.iter().map(ToString::to_string).chain(source).collect();
        Some(Self { command, options, identifier: identifier.into(), target })
    }

    /// A container sees only the variables that are named to it.
    pub(super) fn forward(&mut self, variable: &str, runtime: &[String]) {
        let is_named = runtime.iter().any(|word| word.split('=').next() == Some(variable));
        if matches!(self.command, "docker" | "podman") && !is_named {
            self.options.extend(["-e".into(), variable.into()]);
        }
    }

    /// All the command's words. Publishers often repeat its options, or the package, in `runtime`.
    pub(super) fn arguments(self, mut runtime: Vec<String>, own: Vec<String>) -> Vec<String> {
        runtime.retain(|word| word == "-e" || !self.options.contains(word));
        let names_package = |word: &String| {
            let named =
                word.strip_prefix("--from=").or(word.strip_prefix("--package=")).unwrap_or(word);
            let rest = named.strip_prefix(&self.identifier);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', ':', '=', '[']))
        };
        let mut target = self.target.clone();
        if let Some(word) = runtime.iter_mut().find(|word| names_package(word)) {
            let pinned = target.remove(0);
            if *word == self.identifier {
                *word = pinned;
            }
        }
        target.retain(|word| word != "--" || !own.is_empty());
        [self.options, runtime, target, own].concat()
    }
}

/// Whether a launcher uses that registry anyway, or the user's own mirror of it.
fn is_usual(registry: &Url) -> bool {
    let labels = Vec::from_iter(registry.host_str().unwrap_or_default().split('.'));
    matches!(labels[..], ["pypi" | "docker", _] | [_, "npmjs" | "nuget" | "docker", _])
}

/// An image's full name. Newer files have it all in `identifier`.
fn image(identifier: &str, version: Option<&str>, registry: Option<Url>) -> String {
    let has_host = identifier.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']));
    let has_tag = identifier.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    let host = registry.filter(|_| !has_host);
    let host = host.map(|url| format!("{}/", &url[Position::BeforeHost..Position::AfterPort]));
    let tag = version.filter(|_| !has_tag).map(|version| format!(":{version}"));
    format!("{}{identifier}{}", host.unwrap_or_default(), tag.unwrap_or_default())
}
