//! A document's operations, and each as a function.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;

use super::{
    document::{Document, Version, list},
    input::Input,
    security::NamedScheme,
    swagger,
};
use crate::{
    import::clipped,
    upstream::{
        ArgumentNames, Scheme,
        route::{self, METHODS, Route},
    },
};

/// Characters in a function's name, before a number that makes it unique.
const NAME_CHARS: usize = 60;
/// Bytes kept of a description.
pub(super) const DESCRIPTION_BYTES: usize = 1000;

/// Why an operation cannot be a function, worded to follow "it".
pub(super) type Unfit = &'static str;

pub(super) struct Operation<'a> {
    pub(super) document: &'a Document,
    /// The operation, its path item, and the path item that this refers to. Each inherits from the next.
    levels: [&'a Value; 3],
    method: &'static str,
    path: &'a str,
    pub(super) name: String,
}

/// Every operation, and the paths that cannot be read. Each has the same name in every build.
pub(super) fn operations(document: &Document) -> (Vec<Operation<'_>>, Vec<&str>) {
    let mut paths = Vec::from_iter(document.root["paths"].as_object().into_iter().flatten());
    paths.sort_by_key(|(path, _)| *path);
    let (mut operations, mut unread, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    for (index, (path, item)) in
        paths.into_iter().enumerate().filter(|(_, it)| !it.0.starts_with("x-"))
    {
        let Some(referred) = document.resolve(item) else {
            unread.push(path.as_str());
            continue;
        };
        for method in METHODS.into_iter().chain(["TRACE"]) {
            let key = method.to_lowercase();
            let Some(own) = item.get(&key).or(referred.get(&key)) else { continue };
            let own = document.resolve(own).unwrap_or(own);
            let given = own["operationId"].as_str().map(plain).filter(|name| !name.is_empty());
            let mut name = given.unwrap_or_else(|| plain(&format!("{key} {path}")));
            while !names.insert(name.clone()) {
                name = format!("{name}_{index}");
            }
            operations.push(Operation {
                document,
                levels: [own, item, referred],
                method,
                path,
                name,
            });
        }
    }
    (operations, unread)
}

fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    name.chars().take(NAME_CHARS).collect()
}

impl<'a> Operation<'a> {
    /// The first of the servers that it or its path names.
    pub(super) fn server(&self) -> Option<&'a Value> {
        self.levels.iter().find_map(|level| level["servers"].get(0))
    }

    pub(super) fn security(&self) -> &'a Value {
        self.own_or_usual("security")
    }

    fn own_or_usual(&self, key: &str) -> &'a Value {
        self.levels[0].get(key).unwrap_or(&self.document.root[key])
    }

    /// The function, and whether its schema has a reference that leads nowhere. `route` has its
    /// server and keys.
    pub(super) fn function(
        &self,
        route: Route,
        keys: &[NamedScheme],
    ) -> Result<(Function, bool), Unfit> {
        let own = self.follow(self.levels[0])?;
        if !METHODS.contains(&self.method) {
            return Err("is a TRACE, whose reply would show the keys");
        }
        // A fragment only keeps two operations of one path apart.
        let target = self.path.split('#').next().unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
        let query = Vec::from_iter(query.split('&').filter(|pair| !pair.contains('{'))).join("&");
        let route = Route { method: self.method.into(), path, query, ..route };

        let mut input = Input::new(self.document, route);
        let (parameters, body) = self.inputs()?;
        for parameter in parameters.iter().filter(|it| !keys.iter().any(|(_, key)| is_key(it, key)))
        {
            input.add_parameter(parameter)?;
        }
        input.add_undeclared_path_parameters()?;
        if let Some(body) = &body {
            input.add_body(body)?;
        }
        let (route, schema, has_gap) = input.finish()?;

        let mut texts = ["summary", "description"].map(|key| own[key].as_str()).to_vec();
        texts.dedup();
        let description = texts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        let reads = matches!(self.method, "GET" | "HEAD" | "OPTIONS");
        let mut function = Function(Map::from_iter([
            ("name".into(), self.name.as_str().into()),
            ("description".into(), clipped(&description, DESCRIPTION_BYTES).into()),
            ("annotations".into(), json!({ "readOnlyHint": reads })),
            ("_meta".into(), json!({ route::META_KEY: route })),
            ("inputSchema".into(), schema),
        ]));
        ArgumentNames::make_safe(&mut function);
        Ok((function, has_gap))
    }

    fn follow(&self, value: &'a Value) -> Result<&'a Value, Unfit> {
        self.document.resolve(value).ok_or("has a $ref that leads out of the document, or nowhere")
    }

    /// Its own parameters with those of its path that they do not replace, and its body.
    fn inputs(&self) -> Result<(Vec<Value>, Option<Value>), Unfit> {
        let mut parameters: Vec<&Value> = Vec::new();
        for parameter in self.levels.iter().rev().flat_map(|level| list(&level["parameters"])) {
            let parameter = self.follow(parameter)?;
            parameters.retain(|it| ["name", "in"].iter().any(|key| it[key] != parameter[key]));
            parameters.push(parameter);
        }
        if self.document.version == Version::Swagger2 {
            return Ok(swagger::inputs(&parameters, self.own_or_usual("consumes")));
        }
        let body = self.levels[0].get("requestBody").map(|body| self.follow(body)).transpose()?;
        Ok((parameters.into_iter().cloned().collect(), body.cloned()))
    }
}

/// Whether the gateway fills this parameter in.
fn is_key(parameter: &Value, key: &Scheme) -> bool {
    let name = parameter["name"].as_str().unwrap_or_default();
    match (key, parameter["in"].as_str()) {
        (Scheme::Header(own), Some("header")) => name.eq_ignore_ascii_case(own),
        (Scheme::QueryParam(own), Some("query")) | (Scheme::Cookie(own), Some("cookie")) => {
            name == own
        }
        _ => false,
    }
}
