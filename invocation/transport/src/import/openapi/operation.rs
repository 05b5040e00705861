//! A document's operations, and each as a function.

use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;

use super::{
    document::{DESCRIPTION_BYTES, Document, NamedScheme, Unfit, Version, flag, list},
    input::Input,
    media,
    names::{self, Unnamed},
    swagger,
};
use crate::{
    import::record::clipped,
    upstream::{
        ArgumentNames, Scheme,
        route::{self, METHODS, Route},
    },
};

pub(super) struct Operation<'a> {
    pub(super) document: &'a Document,
    /// The operation, its path item, and the path item that this refers to. Each inherits from the next.
    levels: [&'a Value; 3],
    pub(super) method: &'static str,
    pub(super) path: &'a str,
    /// Its path's place in the document.
    index: usize,
    pub(super) name: String,
}

/// Every operation, and the paths that cannot be read. Each has the same name in every build.
pub(super) fn operations(document: &Document) -> (Vec<Operation<'_>>, Vec<&str>) {
    let (mut operations, unread) = find(document);
    let unnamed = Vec::from_iter(operations.iter().map(Operation::unnamed));
    for (operation, name) in operations.iter_mut().zip(names::assign(&unnamed, &document.names)) {
        operation.name = name;
    }
    (operations, unread)
}

pub(super) fn unnamed(document: &Document) -> Vec<Unnamed<'_>> {
    find(document).0.iter().map(Operation::unnamed).collect()
}

fn find(document: &Document) -> (Vec<Operation<'_>>, Vec<&str>) {
    let mut paths = Vec::from_iter(document.root["paths"].as_object().into_iter().flatten());
    paths.sort_by_key(|(path, _)| *path);
    let (mut operations, mut unread) = (Vec::new(), Vec::new());
    for (index, (path, item)) in
        paths.into_iter().enumerate().filter(|(_, it)| !it.0.starts_with("x-"))
    {
        let Some(referred) = document.resolve(item) else {
            unread.push(path.as_str());
            continue;
        };
        for method in METHODS.into_iter().chain(["TRACE"]) {
            let mut members = [item, referred].into_iter().filter_map(Value::as_object).flatten();
            let Some((_, own)) = members.find(|it| it.0.eq_ignore_ascii_case(method)) else {
                continue;
            };
            let levels = [document.resolve(own).unwrap_or(own), item, referred];
            operations.push(Operation {
                document,
                levels,
                method,
                path,
                index,
                name: String::new(),
            });
        }
    }
    (operations, unread)
}

impl<'a> Operation<'a> {
    fn unnamed(&self) -> Unnamed<'a> {
        let Self { method, path, index, levels: [own, ..], .. } = *self;
        Unnamed { method, path, index, id: own["operationId"].as_str() }
    }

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
        let (path, query) = route::path_and_query(self.path);
        let accept = media::accept(self.document, &own["responses"], self.own_or_usual("produces"));
        let route = Route { method: self.method.into(), path, query, accept, ..route };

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
        // A function's name has only ASCII, and so may say nothing.
        texts
            .insert(0, own["operationId"].as_str().or(Some(self.path)).filter(|it| !it.is_ascii()));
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
        let mut parameters: Vec<Value> = Vec::new();
        for parameter in self.levels.iter().rev().flat_map(|level| list(&level["parameters"])) {
            let mut parameter = with_plain_flag(self.follow(parameter)?)?;
            if let Some(Value::String(place)) = parameter.get_mut("in") {
                place.make_ascii_lowercase();
            }
            parameters.retain(|it| ["name", "in"].iter().any(|key| it[key] != parameter[key]));
            parameters.push(parameter);
        }
        if self.document.version == Version::Swagger2 {
            return Ok(swagger::inputs(&parameters, self.own_or_usual("consumes")));
        }
        let body = self.levels[0].get("requestBody").map(|body| self.follow(body)).transpose()?;
        Ok((parameters, body.map(with_plain_flag).transpose()?))
    }
}

/// A parameter or a body, with a boolean as its `required` if it has one.
fn with_plain_flag(declared: &Value) -> Result<Value, Unfit> {
    let mut declared = declared.clone();
    if let Some(required) =
        declared.get_mut("required").filter(|it| !it.is_null() && !it.is_array())
    {
        *required = flag(required).ok_or("has a `required` that is neither true nor false")?.into();
    }
    Ok(declared)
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
