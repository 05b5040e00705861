//! YAML as JSON. The YAML library's own value type refuses an integer of over 64 bits, and a
//! repeated key.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub(super) fn parse(text: &str) -> Result<Value, yaml_serde::Error> {
    yaml_serde::from_str(text).map(|Yaml(value)| value)
}

struct Yaml(Value);

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($visit:ident($kind:ty) $(as $wider:ty)?),*) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(Value::from(scalar $(as $wider)?))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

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

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Yaml(item)) = given.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let (mut members, mut merged) = (Map::new(), Vec::new());
        while let Some((key, Yaml(member))) = given.next_entry::<String, _>()? {
            match member {
                Value::Array(all) if key == "<<" => merged.extend(all),
                one if key == "<<" => merged.push(one),
                member => drop(members.insert(key, member)),
            }
        }
        for (key, member) in merged.iter_mut().filter_map(Value::as_object_mut).flatten() {
            members.entry(key).or_insert(member.take());
        }
        Ok(members.into())
    }
}
