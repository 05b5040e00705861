//! The MCP Registry's `server.json`. Reading one contacts nothing and runs nothing.

mod launcher;

use serde_json::{Deserializer, Value};
use toolbooth_protocol::{SpawnSpec, ToolDefinition, ToolType, UpstreamAuth};

use self::launcher::Launcher;
use super::record::{Imported, SECRET_LABEL, describe_as, http_url, invalid};
use crate::Error;

/// The records for a `server.json`, or for a registry's reply that lists several. They have no
/// functions. `None` if `text` is something else.
pub fn servers(text: &str) -> Option<Result<Vec<Imported>, Error>> {
    // Saves parsing a large file of records twice.
    if !["\"remotes\"", "\"packages\"", "server.schema.json"].iter().any(|key| text.contains(key)) {
        return None;
    }
    let values = Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    let values: Vec<Value> = values.collect::<Result<_, _>>().ok()?;
    let listed = values.iter().flat_map(|value| match value.get("servers").unwrap_or(value) {
        Value::Array(entries) => entries.iter().collect(),
        entry => vec![entry],
    });
    let servers: Vec<_> = listed.map(|entry| entry.get("server").unwrap_or(entry)).collect();
    let has = |key: &&str| servers.iter().any(|server| server.get(*key).is_some());
    let are_servers = !has(&"tool_type") && ["remotes", "packages", "$schema"].iter().any(has);
    are_servers.then(|| servers.into_iter().map(read).collect())
}

fn read(server: &Value) -> Result<Imported, Error> {
    let name = server["name"].as_str().ok_or_else(|| invalid("a server has no name"))?;
    let remotes = list(&server["remotes"]).filter_map(remote);
    // `min_by_key` keeps the first of equals.
    let found = remotes.min_by_key(|remote| remote.record.tool_type != ToolType::Mcp);
    let mut imported = found.or_else(|| list(&server["packages"]).find_map(package)).ok_or_else(|| {
        invalid(format!(
            "server {name:?} has no remote with a full URL, and no npm, pypi, oci or nuget package \
             that runs on stdio without further input: write a record for it"
        ))
    })?;
    let version = server["version"].as_str().unwrap_or_default();
    describe_as(&mut imported.record, name, version, server["description"].as_str());
    Ok(imported)
}

fn start(kind: ToolType, endpoint: &str) -> Imported {
    let record = ToolDefinition::new("mcp-server", "0.1.0", kind, endpoint, "", "general");
    Imported { record, warnings: Vec::new() }
}

fn remote(remote: &Value) -> Option<Imported> {
    let kind = match remote["type"].as_str()? {
        "streamable-http" => ToolType::Mcp,
        "sse" => ToolType::McpSse,
        _ => return None,
    };
    let mut imported = start(kind, http_url(&filled(remote["url"].as_str()?, remote)?)?.as_str());
    for header in list(&remote["headers"]) {
        let (header_name, sealed_secret_ref) =
            (header["name"].as_str()?.into(), SECRET_LABEL.into());
        let is_bearer = header["name"].as_str()?.eq_ignore_ascii_case("authorization")
            && header["value"].as_str().is_none_or(|value| value.starts_with("Bearer "));
        let auth = match is_bearer {
            true => UpstreamAuth::Bearer { sealed_secret_ref },
            false => UpstreamAuth::Header { header_name, sealed_secret_ref },
        };
        note_input(&mut imported, header, (is_bearer || is_secret(header)).then_some(auth));
    }
    Some(imported)
}

fn package(package: &Value) -> Option<Imported> {
    let is_stdio = package["transport"]["type"].as_str().is_none_or(|kind| kind == "stdio");
    let mut launcher = Launcher::of(package).filter(|_| is_stdio)?;
    let mut imported = start(ToolType::McpStdio, "");
    let runtime = arguments(&package["runtimeArguments"], true)?;

    let mut spec = SpawnSpec::new(launcher.command);
    for variable in list(&package["environmentVariables"]) {
        let name = variable["name"].as_str()?.to_owned();
        launcher.forward(&name, &runtime);
        if let Some(value) = value(variable) {
            spec.env.insert(name, value);
            continue;
        }
        let auth =
            UpstreamAuth::EnvVar { env_var_name: name, sealed_secret_ref: SECRET_LABEL.into() };
        note_input(&mut imported, variable, is_secret(variable).then_some(auth));
    }
    spec.args = launcher.arguments(runtime, arguments(&package["packageArguments"], false)?);
    imported.record.spawn_spec = Some(spec);
    Some(imported)
}

/// Makes the first secret input the record's key, and warns of other inputs that are needed.
fn note_input(imported: &mut Imported, input: &Value, auth: Option<UpstreamAuth>) {
    if auth.is_some() && imported.record.upstream_auth.is_none() {
        imported.record.upstream_auth = auth;
    } else if auth.is_some() || input["isRequired"] == true {
        imported
            .warnings
            .push(format!("{} is left out, and the server may need it", input["name"]));
    }
}

/// `None` if a required one has no value.
fn arguments(arguments: &Value, are_the_launchers: bool) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for argument in list(arguments) {
        let name = argument["name"].as_str().filter(|_| argument["type"] != "positional");
        let is_required = argument["isRequired"] == true;
        let asks = ["value", "valueHint", "placeholder", "choices"]
            .iter()
            .any(|key| !argument[key].is_null());
        let takes_value = asks
            || is_secret(argument)
            || argument["format"].as_str().is_some_and(|it| it != "boolean");
        // One that only has a description is an option for the user to choose.
        let is_wanted = is_required || are_the_launchers || argument["description"].is_null();
        match (name, value(argument)) {
            (Some(name), Some(value)) if name.ends_with('=') => {
                words.push(format!("{name}{value}"))
            }
            (name, Some(value)) => words.extend(name.map(String::from).into_iter().chain([value])),
            (Some(flag), None) if is_wanted && !takes_value => words.push(flag.into()),
            (_, None) if is_required => return None,
            (_, None) => {}
        }
    }
    Some(words)
}

/// An input's value or default. That of a secret is never read.
fn value(input: &Value) -> Option<String> {
    let text = input["value"].as_str().or(input["default"].as_str());
    filled(text.filter(|_| input["isSecret"] != true)?, input)
}

/// `template` with the variables of `owner` put in, or `None` if one of them has no value.
fn filled(template: &str, owner: &Value) -> Option<String> {
    let mut pieces = template.split('{');
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        // Other braces are the value's own, as in JSON.
        let Some((name, rest)) =
            piece.split_once('}').filter(|(it, _)| !it.is_empty() && is_name(it))
        else {
            text.extend(["{", piece]);
            continue;
        };
        let variable = &owner["variables"][name];
        let value = variable["value"].as_str().or(variable["default"].as_str());
        text.extend([value.filter(|_| variable["isSecret"] != true)?, rest]);
    }
    Some(text)
}

fn is_secret(input: &Value) -> bool {
    let variables = input["variables"].as_object().into_iter().flat_map(|all| all.values());
    variables.chain([input]).any(|input| input["isSecret"] == true)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
