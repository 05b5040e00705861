//! One operation as a function: its parameters and its body's fields are the arguments.

use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, UpstreamAuth};

use super::schema::{Schemas, resolve};
use crate::{
    import::clipped,
    upstream::{
        essence,
        route::{self, Body, Parameter, Place, Route},
    },
};

/// Bytes kept of an operation's description.
const DESCRIPTION_BYTES: usize = 1000;

/// Why an operation cannot be a function, worded to follow "it".
type Unfit = &'static str;

pub(super) struct Operation<'a> {
    pub(super) document: &'a Value,
    /// The path item, whose parameters and servers it inherits.
    pub(super) item: &'a Value,
    pub(super) own: &'a Value,
    pub(super) method: &'static str,
    pub(super) path: &'a str,
    pub(super) name: String,
}

/// A function's input schema and route, in the making.
struct Input<'a> {
    schemas: Schemas<'a>,
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// The schema of arguments that are not in `properties`.
    others: Value,
    route: Route,
}

impl<'a> Operation<'a> {
    pub(super) fn function(&self, auth: Option<&UpstreamAuth>) -> Result<Function, Unfit> {
        let servers = self.own.get("servers").or(self.item.get("servers"));
        if servers.is_some_and(|servers| servers[0]["url"] != self.document["servers"][0]["url"]) {
            return Err("has a server of its own");
        }
        let (method, path) = (self.method.into(), self.path.into());
        let mut input = Input {
            schemas: Schemas::new(self.document),
            properties: Map::new(),
            required: Vec::new(),
            others: false.into(),
            route: Route { method, path, parameters: Vec::new(), body: None },
        };
        for parameter in self.parameters()?.into_iter().filter(|it| !is_key(it, auth)) {
            input.add_parameter(self.document, parameter)?;
        }
        if let Some(body) = self.own.get("requestBody") {
            input.add_body(self.document, self.follow(body)?)?;
        }
        input.route.check()?;

        let mut texts = ["summary", "description"].map(|key| self.own[key].as_str()).to_vec();
        texts.dedup();
        let description = texts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        let reads = matches!(self.method, "GET" | "HEAD");
        Ok(Function(Map::from_iter([
            ("name".into(), self.name.as_str().into()),
            ("description".into(), clipped(&description, DESCRIPTION_BYTES).into()),
            ("annotations".into(), json!({ "readOnlyHint": reads })),
            ("_meta".into(), json!({ route::META_KEY: input.route })),
            ("inputSchema".into(), input.schema()?),
        ])))
    }

    fn follow(&self, value: &'a Value) -> Result<&'a Value, Unfit> {
        resolve(self.document, value).ok_or("has a $ref that leads nowhere in the document")
    }

    /// Its own parameters, and those of its path that they do not replace.
    fn parameters(&self) -> Result<Vec<&'a Value>, Unfit> {
        let mut parameters: Vec<&Value> = Vec::new();
        for owner in [self.item, self.own] {
            for parameter in owner["parameters"].as_array().into_iter().flatten() {
                let parameter = self.follow(parameter)?;
                parameters.retain(|it| ["name", "in"].iter().any(|key| it[key] != parameter[key]));
                parameters.push(parameter);
            }
        }
        Ok(parameters)
    }
}

/// Whether the gateway fills this parameter in.
fn is_key(parameter: &Value, auth: Option<&UpstreamAuth>) -> bool {
    let name = parameter["name"].as_str().unwrap_or_default();
    match (auth, parameter["in"].as_str()) {
        (Some(UpstreamAuth::Header { header_name, .. }), Some("header")) => {
            name.eq_ignore_ascii_case(header_name)
        }
        (Some(UpstreamAuth::QueryParam { param_name, .. }), Some("query")) => name == param_name,
        _ => false,
    }
}

impl<'a> Input<'a> {
    fn add_parameter(&mut self, document: &'a Value, parameter: &'a Value) -> Result<(), Unfit> {
        let name = parameter["name"].as_str().ok_or("has a parameter without a name")?;
        let place = match parameter["in"].as_str() {
            Some("path") => Place::Path,
            Some("query") => Place::Query,
            Some("header") if route::may_set_header(name) => Place::Header,
            Some("cookie") if parameter["required"] == true => return Err("needs a cookie"),
            _ => return Ok(()),
        };
        let style = parameter["style"].as_str().unwrap_or("form");
        let explodes = parameter["explode"].as_bool().unwrap_or(style == "form");
        let content = parameter["content"].as_object().and_then(|all| all.values().next());
        let schema = &content.unwrap_or(parameter)["schema"];
        let separator = match style {
            "label" | "matrix" => return Err("has a label or matrix parameter"),
            _ if place != Place::Query || style == "deepObject" => None,
            _ if explodes && content.is_none() => None,
            "spaceDelimited" => Some(" "),
            "pipeDelimited" => Some("|"),
            _ => Some(","),
        };

        // An exploded object is sent as one parameter for each of its fields.
        let fields = resolve(document, schema).and_then(|schema| schema["properties"].as_object());
        if let (Some(fields), Place::Query, "form", None) = (fields, place, style, separator) {
            fields.iter().for_each(|(name, field)| drop(self.add(name, place, None, field)));
            return Ok(());
        }
        let argument = self.add(name, place, separator, schema);
        if let (Some(description), Some(Value::Object(schema))) =
            (parameter["description"].as_str(), self.properties.get_mut(&argument))
        {
            schema.insert("description".into(), clipped(description, DESCRIPTION_BYTES).into());
        }
        if place == Place::Path || parameter["required"] == true {
            self.required.push(argument.into());
        }
        Ok(())
    }

    /// Adds a parameter, and returns the name of its argument.
    fn add(
        &mut self,
        name: &str,
        place: Place,
        separator: Option<&str>,
        schema: &'a Value,
    ) -> String {
        let argument = self.unused(name);
        self.properties.insert(argument.clone(), self.schemas.convert(schema));
        self.route.parameters.push(Parameter {
            name: name.into(),
            place,
            argument: (argument != name).then(|| argument.clone()),
            separator: separator.map(Into::into),
        });
        argument
    }

    fn unused(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name.push('_');
        }
        name
    }

    fn add_body(&mut self, document: &'a Value, body: &'a Value) -> Result<(), Unfit> {
        let offered = body["content"].as_object().into_iter().flatten();
        let ranked = offered.filter_map(|(kind, content)| Some((sendable(kind)?, content)));
        let Some(((_, media_type), content)) = ranked.min_by_key(|(kind, _)| kind.clone()) else {
            return Err("takes a body that is not JSON, a form or text");
        };
        let schema = resolve(document, &content["schema"]).unwrap_or(&Value::Null);
        let mut schema = self.schemas.convert(schema);

        let is_simple =
            ["allOf", "anyOf", "oneOf", "not", "if"].iter().all(|k| schema[k].is_null());
        let fields = schema["properties"].as_object().filter(|fields| {
            is_simple && !fields.keys().any(|field| self.properties.contains_key(field))
        });
        let mut argument = None;
        if let Some(fields) = fields {
            self.properties.extend(fields.clone());
            self.required.extend(schema["required"].as_array().into_iter().flatten().cloned());
            self.others = schema["additionalProperties"].take();
        } else {
            let name = argument.insert(self.unused("body"));
            self.required.extend((body["required"] == true).then(|| name.as_str().into()));
            self.properties.insert(name.clone(), schema);
        }
        self.route.body = Some(Body { media_type, argument });
        Ok(())
    }

    fn schema(self) -> Result<Value, Unfit> {
        let mut schema = json!({ "type": "object", "properties": self.properties });
        let definitions = self.schemas.definitions()?;
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        if !self.others.is_null() {
            schema["additionalProperties"] = self.others;
        }
        Ok(schema)
    }
}

/// The media type to send for one that an operation takes, with its rank: the lowest is chosen.
fn sendable(offered: &str) -> Option<(u8, String)> {
    match essence(offered) {
        any if matches!(any.as_str(), route::JSON | "*/*") => Some((0, route::JSON.into())),
        json if json.ends_with("json") && !json.contains('*') => Some((1, json)),
        form if form == route::FORM => Some((2, form)),
        text if text.starts_with("text/") && !text.contains('*') => Some((3, text)),
        _ => None,
    }
}
