//! A function's arguments: an operation's parameters, and the fields of its body.

use serde_json::{Map, Value, json};

use super::{
    body,
    document::{DESCRIPTION_BYTES, Document, Unfit, is_object, is_set, list, properties},
    parameter::set_style,
    schema::Schemas,
};
use crate::{
    import::record::clipped,
    upstream::{
        ArgumentNames, IDEMPOTENCY_HEADER, PAYER_HEADER, essence,
        route::{self, Parameter, Place, Route, Style},
        unused_name,
    },
};

/// Headers that the gateway sets by itself.
const OWN_HEADERS: [&str; 3] = [IDEMPOTENCY_HEADER, PAYER_HEADER, "accept-encoding"];

/// A function's input schema and route, in the making.
pub(super) struct Input<'a> {
    document: &'a Document,
    schemas: Schemas<'a>,
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// For each field of an optional body, the fields that it then needs.
    needed: Map<String, Value>,
    /// The schema of arguments that are not in `properties`.
    others: Value,
    route: Route,
}

impl<'a> Input<'a> {
    pub(super) fn new(document: &'a Document, route: Route) -> Self {
        let (schemas, (properties, required, needed)) =
            (Schemas::new(document), Default::default());
        Self { document, schemas, properties, required, needed, others: false.into(), route }
    }

    pub(super) fn add_parameter(&mut self, declared: &Value) -> Result<(), Unfit> {
        let name = declared["name"].as_str().ok_or("has a parameter without a name")?;
        let is_own_header = OWN_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name));
        let place = match declared["in"].as_str() {
            Some("path") if self.route.path.contains(&format!("{{{name}}}")) => Place::Path,
            Some("query") => Place::Query,
            Some("cookie") => Place::Cookie,
            Some("header") if route::may_set_header(name) && !is_own_header => Place::Header,
            Some("path" | "header") => return Ok(()),
            _ => return Err("has a parameter that is in no path, query, header or cookie"),
        };
        let content = declared["content"].as_object().and_then(|all| all.iter().next());
        let schema = &content.map_or(declared, |(_, content)| content)["schema"];
        let mut parameter = Parameter { name: name.into(), place, ..Parameter::default() };
        match content {
            Some((kind, _)) => {
                parameter.style = essence(kind).ends_with("json").then_some(Style::Json)
            }
            None => set_style(&mut parameter, declared, self.document.may_be(schema, is_object)),
        }
        let is_required = place == Place::Path || declared["required"] == true;
        if parameter.style == Some(Style::Form) && self.add_members(&parameter, schema, is_required)
        {
            return Ok(());
        }
        let mut schema = self.schemas.convert(schema);
        let takes_any_text = schema["type"] == "string"
            && ["enum", "minLength", "pattern"].iter().all(|keyword| schema[keyword].is_null());
        if is_set(&declared["allowEmptyValue"]) && !takes_any_text {
            schema = json!({ "anyOf": [schema, { "const": "" }] });
        }
        if let (Some(text), Some(schema)) =
            (declared["description"].as_str(), schema.as_object_mut())
        {
            schema.insert("description".into(), clipped(text, DESCRIPTION_BYTES).into());
        }
        self.add(parameter, schema, is_required);
        Ok(())
    }

    /// An exploded object is sent as a parameter for each member. If its schema lists them all,
    /// each becomes an argument, and this returns true.
    fn add_members(&mut self, object: &Parameter, schema: &Value, is_required: bool) -> bool {
        let document = self.document;
        let parts = document.parts(schema, &["allOf"]);
        let is_open = |part: &&Value| {
            let others = ["anyOf", "oneOf", "patternProperties", "additionalProperties"];
            others.iter().any(|keyword| part.get(keyword).is_some_and(|it| *it != false))
        };
        let mut members = properties(&parts);
        if members.is_empty() || parts.iter().any(is_open) {
            return false;
        }
        members.sort_by_key(|(name, _)| *name);
        members.dedup_by_key(|(name, _)| *name);
        for (name, member) in members.into_iter().filter(|(_, it)| !document.is_read_only(it)) {
            let is_listed = parts.iter().flat_map(|it| list(&it["required"])).any(|it| it == name);
            let parameter = Parameter { name: name.clone(), style: None, ..object.clone() };
            let schema = self.schemas.convert(member);
            self.add(parameter, schema, is_required && is_listed);
        }
        true
    }

    /// Many documents have a `{name}` in a path, and no parameter for it.
    pub(super) fn add_undeclared_path_parameters(&mut self) -> Result<(), Unfit> {
        let path = self.route.path.clone();
        for (name, _) in path.split('{').skip(1).filter_map(|rest| rest.split_once('}')) {
            if !self.route.parameters.iter().any(|it| it.place == Place::Path && it.name == name) {
                self.add_parameter(
                    &json!({ "name": name, "in": "path", "schema": { "type": "string" } }),
                )?;
            }
        }
        Ok(())
    }

    fn add(&mut self, mut parameter: Parameter, schema: Value, is_required: bool) {
        let argument = self.add_argument(&parameter.name, schema, is_required);
        parameter.argument = Some(argument).filter(|argument| *argument != parameter.name);
        self.route.parameters.push(parameter);
    }

    /// Returns the name that it got.
    fn add_argument(&mut self, name: &str, mut schema: Value, is_required: bool) -> String {
        ArgumentNames::note_in(&mut schema, name);
        let name = unused_name(name, |name| self.properties.contains_key(name));
        self.required.extend(is_required.then(|| name.as_str().into()));
        self.properties.insert(name.clone(), schema);
        name
    }

    pub(super) fn add_body(&mut self, declared: &Value) -> Result<(), Unfit> {
        let Some((mut body, mut schema)) = body::read(self.document, declared, &mut self.schemas)?
        else {
            return Ok(());
        };
        let is_simple =
            ["$ref", "allOf", "anyOf", "oneOf", "not", "if"].iter().all(|k| schema[k].is_null());
        let fields = schema["properties"].as_object().filter(|fields| {
            is_simple && !fields.keys().any(|field| self.properties.contains_key(field))
        });
        if let Some(fields) = fields {
            self.properties.extend(fields.clone());
            let required = list(&schema["required"]).filter(|name| !self.required.contains(name));
            let required = Vec::from_iter(required.cloned());
            // Many documents say nothing of a body that they do require.
            body.optional = declared["required"] == false && !required.is_empty();
            match body.optional {
                true => self.needed.extend(fields.keys().map(|it| (it.clone(), json!(required)))),
                false => self.required.extend(required),
            }
            self.others = schema["additionalProperties"].take();
        } else {
            body.argument = Some(self.add_argument("body", schema, declared["required"] == true));
        }
        self.route.body = Some(body);
        Ok(())
    }

    /// The route, the input schema, and whether a reference in that led nowhere.
    pub(super) fn finish(self) -> Result<(Route, Value, bool), Unfit> {
        self.route.check()?;
        let mut schema = json!({ "type": "object", "properties": self.properties });
        let (definitions, has_gap) = self.schemas.definitions()?;
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        if !self.needed.is_empty() {
            schema["dependentRequired"] = self.needed.into();
        }
        if !self.others.is_null() {
            schema["additionalProperties"] = self.others;
        }
        Ok((self.route, schema, has_gap))
    }
}
