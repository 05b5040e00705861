//! Free-form JSON in results.

use async_graphql::{InputValueError, InputValueResult, Name, Scalar, ScalarType, Value};
use serde::{Deserialize, Serialize};

/// Any JSON. The library's own scalar goes through serde, and so turns each number into an object
/// in a build where another crate has switched on serde_json's `arbitrary_precision`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Json(pub(crate) serde_json::Value);

impl Json {
    pub(super) fn of(value: impl Serialize) -> Self {
        Self(serde_json::json!(value))
    }
}

/// Any JSON value.
#[Scalar(name = "JSON")]
impl ScalarType for Json {
    fn parse(value: Value) -> InputValueResult<Self> {
        Err(InputValueError::expected_type(value))
    }

    fn to_value(&self) -> Value {
        convert(&self.0)
    }
}

fn convert(json: &serde_json::Value) -> Value {
    use serde_json::Value as Source;
    match json {
        Source::Null => Value::Null,
        Source::Bool(flag) => Value::Boolean(*flag),
        Source::Number(number) => Value::Number(number.clone()),
        Source::String(text) => Value::String(text.clone()),
        Source::Array(items) => Value::List(items.iter().map(convert).collect()),
        Source::Object(map) => {
            Value::Object(map.iter().map(|(key, item)| (Name::new(key), convert(item))).collect())
        }
    }
}
