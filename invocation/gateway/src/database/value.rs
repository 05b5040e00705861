//! What a statement's `?` can stand for, and how the ledger's types are stored.

use serde::{Serialize, de::DeserializeOwned};
use toolbooth_protocol::{Address, Amount, ToolId};

use crate::error::{Error, Result};

/// PostgreSQL needs the type of a null, too.
pub(crate) enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::database::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! stored_as {
    ($($type:ty => $convert:expr),* $(,)?) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                let convert: fn($type) -> Self = $convert;
                convert(value)
            }
        }
    )*};
}

stored_as! {
    i64 => |it| Value::Integer(Some(it)),
    Option<i64> => Value::Integer,
    u32 => |it| Value::Integer(Some(it.into())),
    bool => |it| Value::Integer(Some(it.into())),
    String => |it| Value::Text(Some(it)),
    Amount => |it| Value::Text(Some(it.to_string())),
    Address => |it| Value::Text(Some(it.to_string())),
    ToolId => |it| Value::Text(Some(it.to_string())),
    Vec<u8> => |it| Value::Bytes(Some(it)),
    Option<Vec<u8>> => Value::Bytes,
}

/// A number as another type of integer, on its way to or from a database.
pub(crate) fn integer<T, U: TryFrom<T, Error: ToString>>(number: T) -> Result<U> {
    U::try_from(number).map_err(Error::ledger)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::ledger)
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(Error::ledger)
}

pub(crate) fn parsed<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T> {
    text.parse().map_err(Error::ledger)
}
