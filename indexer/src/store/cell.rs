//! How values are stored: in the three column types that both databases treat alike.

use std::fmt;

use alloy_primitives::{U256, hex};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChequebookId, Hash, Revision, SessionKey, Status, ToolId,
};

/// A column's type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Int,
    Bytes,
    Text,
}

/// A stored value. A null keeps its type, which PostgreSQL needs to know.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cell {
    Int(Option<i64>),
    Bytes(Option<Vec<u8>>),
    Text(Option<String>),
}

impl Cell {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Int(None) | Self::Bytes(None) | Self::Text(None))
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(Some(number)) => number.fmt(f),
            Self::Bytes(Some(bytes)) if bytes.len() > 32 => write!(f, "{} bytes", bytes.len()),
            Self::Bytes(Some(bytes)) => f.write_str(&hex::encode_prefixed(bytes)),
            Self::Text(Some(text)) => write!(f, "{text:?}"),
            _ => f.write_str("null"),
        }
    }
}

/// A type that fits one column.
pub(crate) trait Column: Sized {
    const KIND: Kind;

    fn to_cell(&self) -> Cell;

    /// `None` if no value of this type is stored so.
    fn from_cell(cell: Cell) -> Option<Self>;
}

impl<T: Column> Column for Option<T> {
    const KIND: Kind = T::KIND;

    fn to_cell(&self) -> Cell {
        match (self, T::KIND) {
            (Some(value), _) => value.to_cell(),
            (None, Kind::Int) => Cell::Int(None),
            (None, Kind::Bytes) => Cell::Bytes(None),
            (None, Kind::Text) => Cell::Text(None),
        }
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        if cell.is_null() { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}

/// Any text at all. It is stored as bytes, which no database refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AnyText(pub(crate) String);

macro_rules! columns {
    ($($type:ty as $kind:ident: |$value:ident| $store:expr, |$raw:ident| $load:expr;)*) => {$(
        impl Column for $type {
            const KIND: Kind = Kind::$kind;

            fn to_cell(&self) -> Cell {
                let $value = self;
                Cell::$kind(Some($store))
            }

            fn from_cell(cell: Cell) -> Option<Self> {
                let Cell::$kind(Some($raw)) = cell else { return None };
                $load
            }
        }
    )*};
}

columns! {
    i64 as Int: |number| *number, |raw| Some(raw);
    u8 as Int: |number| (*number).into(), |raw| raw.try_into().ok();
    u32 as Int: |number| (*number).into(), |raw| raw.try_into().ok();
    // Lossless. No count or time that is sorted by comes near 2^63.
    u64 as Int: |number| number.cast_signed(), |raw| Some(raw.cast_unsigned());
    Revision as Int: |revision| revision.0.into(), |raw| raw.try_into().ok().map(Revision);
    ChannelId as Int: |id| id.0.cast_signed(), |raw| Some(ChannelId(raw.cast_unsigned()));
    ChequebookId as Int: |id| id.0.cast_signed(), |raw| Some(ChequebookId(raw.cast_unsigned()));
    Vec<u8> as Bytes: |bytes| bytes.clone(), |raw| Some(raw);
    AnyText as Bytes: |text| text.0.clone().into(), |raw| String::from_utf8(raw).ok().map(AnyText);
    ToolId as Bytes: |id| id.0.into(), |raw| raw.try_into().ok().map(ToolId);
    Address as Bytes: |address| address.0.into(), |raw| raw.try_into().ok().map(Address);
    Hash as Bytes: |hash| hash.0.into(), |raw| raw.try_into().ok().map(Hash);
    SessionKey as Bytes: |key| key.0.into(), |raw| raw.try_into().ok().map(SessionKey);
    Amount as Bytes:
        |amount| amount.0.to_be_bytes().into(),
        |raw| raw.try_into().ok().map(u128::from_be_bytes).map(Amount);
    U256 as Bytes:
        |total| total.to_be_bytes::<32>().into(),
        |raw| raw.try_into().ok().map(U256::from_be_bytes::<32>);
    // Only for ASCII that the indexer makes. A stranger's text is `AnyText`.
    String as Text: |text| text.clone(), |raw| Some(raw);
    Status as Text:
        |status| status_name(*status).into(),
        |raw| STATUSES.into_iter().find(|status| status_name(*status) == raw);
}

const STATUSES: [Status; 4] = [Status::Active, Status::Paused, Status::Silent, Status::Deprecated];

fn status_name(status: Status) -> &'static str {
    match status {
        Status::Active => "active",
        Status::Paused => "paused",
        Status::Silent => "silent",
        Status::Deprecated => "deprecated",
    }
}
