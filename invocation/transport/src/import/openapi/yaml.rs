//! YAML as JSON. The YAML library's own value type refuses an integer of over 64 bits and a repeated
//! key, and forgets that the version `1.10` is not `1.1`.

use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Map, Value};

/// Keys whose scalar is text, whatever it looks like.
const TEXTS: [&str; 7] =
    ["description", "name", "operationId", "pattern", "summary", "title", "version"];
/// Keys that hold values of the type that stands beside them.
const VALUES: [&str; 5] = ["const", "default", "enum", "example", "examples"];

/// The one document of `text` that is not empty.
pub(super) fn parse(text: &str) -> Result<Value, yaml_serde::Error> {
    let documents = || yaml_serde::Deserializer::from_str(text);
    let mut found = None;
    for (index, document) in documents().enumerate() {
        let node = Node::deserialize(document)?;
        if !matches!(node, Node::Scalar(Value::Null, _)) && found.replace((index, node)).is_some() {
            return Err(Error::custom("it holds several YAML documents: keep only the API's"));
        }
    }
    let Some((index, mut node)) = found else { return Ok(Value::Null) };
    // The library gives either a scalar's value or its text, so this reads it again.
    documents().nth(index).map(|again| Spellings(&mut node).deserialize(again)).transpose()?;
    Ok(node.into_json(Place::Structure))
}

enum Node {
    /// For a number or a boolean, also how it is written.
    Scalar(Value, Option<String>),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Structure,
    /// A scalar here, or a list's, is text.
    Text,
    /// Inside a value that a schema gives.
    Data,
    /// A map from names to what they name.
    Names,
    /// A server's variables, and one of them.
    Variables,
    Variable,
}

impl Node {
    fn into_json(self, place: Place) -> Value {
        let entries = match self {
            Self::Scalar(_, Some(text)) if place == Place::Text => return text.into(),
            Self::Scalar(value, _) => return value,
            Self::List(items) => return items.into_iter().map(|it| it.into_json(place)).collect(),
            Self::Map(entries) => entries,
        };
        let says_text = |(key, node): &(String, Node)| {
            key == "type" && matches!(node, Self::Scalar(name, _) if name == "string")
        };
        let is_text = place == Place::Variable || entries.iter().any(says_text);
        let (mut members, mut merged) = (Map::new(), Vec::new());
        for (key, node) in entries {
            let inner = match (place, key.as_str()) {
                (_, "<<") => place,
                (Place::Data | Place::Text, _) => Place::Data,
                (Place::Names, _) => Place::Structure,
                (Place::Variables, _) => Place::Variable,
                (_, "variables") => Place::Variables,
                (_, "properties" | "parameters") if matches!(node, Self::Map(_)) => Place::Names,
                (_, "required") if matches!(node, Self::List(_)) => Place::Text,
                (_, key) if VALUES.contains(&key) && is_text => Place::Text,
                (_, key) if VALUES.contains(&key) => Place::Data,
                (_, key) if TEXTS.contains(&key) && matches!(node, Self::Scalar(..)) => Place::Text,
                _ => Place::Structure,
            };
            match node.into_json(inner) {
                Value::Array(all) if key == "<<" => merged.extend(all),
                one if key == "<<" => merged.push(one),
                member => drop(members.insert(key, member)),
            }
        }
        for (key, member) in merged.iter_mut().filter_map(Value::as_object_mut).flatten() {
            members.entry(key).or_insert(member.take());
        }
        members.into()
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyNode)
    }
}

struct AnyNode;

macro_rules! scalars {
    ($($visit:ident($kind:ty) $(as $wider:ty)?),*) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(Value::from(scalar $(as $wider)?), None))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyNode {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value with no tag")
    }

    // A record's numbers are doubles, so the large integers lose nothing more here.
    scalars!(
        visit_bool(bool),
        visit_str(&str),
        visit_f64(f64),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128) as f64,
        visit_u128(u128) as f64
    );

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null, None))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null, None))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = given.next_element()? {
            items.push(item);
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = given.next_entry()? {
            entries.push(entry);
        }
        Ok(Node::Map(entries))
    }
}

/// Notes how each number and boolean of a node is written, from the text that it was read from.
struct Spellings<'a>(&'a mut Node);

impl<'de> DeserializeSeed<'de> for Spellings<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.0 {
            Node::Scalar(Value::Number(_) | Value::Bool(_), spelling) => {
                String::deserialize(deserializer).map(|text| *spelling = Some(text))
            }
            Node::Scalar(..) => IgnoredAny::deserialize(deserializer).map(drop),
            inner => deserializer.deserialize_any(Spellings(inner)),
        }
    }
}

impl<'de> Visitor<'de> for Spellings<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<(), A::Error> {
        let Node::List(items) = self.0 else { return Ok(()) };
        items.iter_mut().try_for_each(|item| given.next_element_seed(Spellings(item)).map(drop))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<(), A::Error> {
        let Node::Map(entries) = self.0 else { return Ok(()) };
        for (_, node) in entries {
            given.next_key::<IgnoredAny>()?;
            given.next_value_seed(Spellings(node))?;
        }
        Ok(())
    }
}
