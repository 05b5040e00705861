//! Reading a caller's values, and cutting lists into pages.

use std::{fmt::Display, str::FromStr};

use async_graphql::{OutputType, SimpleObject};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parity_scale_codec::{DecodeAll, Encode};
use serde::Serialize;
use toolbooth_protocol::{Account, Address, ToolId};
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Channel, ChequeTotal, Chequebook, CreatorEarnings, DailyEarnings, Payment, Purchase,
    QueryError, Revision, Tool, ToolEarnings,
};

/// A value without stray spaces. A blank one, as an empty form field sends, is no value.
pub(super) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn parse<T: FromStr<Err: Display>>(
    parameter: &str,
    value: &Option<String>,
) -> Answer<Option<T>> {
    given(value).map(str::parse).transpose().map_err(|error| QueryError::invalid(parameter, error))
}

/// Reads an address in either of its forms.
pub(super) fn address(parameter: &str, value: &Option<String>) -> Answer<Option<Address>> {
    Ok(parse::<Account>(parameter, value)?.map(|account| account.address()))
}

pub(super) fn tool_id(text: &str) -> Answer<ToolId> {
    text.parse().map_err(|error| QueryError::invalid("the tool's id", error))
}

/// Which page of a list is wanted.
#[derive(Debug, Default, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// The most items to return. The default is 20.
    #[param(minimum = 1, maximum = 1000)]
    pub(crate) limit: Option<i64>,
    /// The previous page's `next_cursor`.
    pub(crate) cursor: Option<String>,
}

impl Paging {
    pub(crate) const DEFAULT_LIMIT: i64 = 20;
    pub(crate) const MAX_LIMIT: i64 = 1000;

    pub(super) fn limit(&self) -> Answer<u32> {
        match self.limit.unwrap_or(Self::DEFAULT_LIMIT) {
            limit @ 1..=Self::MAX_LIMIT => Ok(limit as u32),
            _ => Err(Self::bad_limit()),
        }
    }

    pub(crate) fn bad_limit() -> QueryError {
        QueryError::invalid("limit", format!("expected a number from 1 to {}", Self::MAX_LIMIT))
    }

    /// The key of the last item that the caller has of `list`.
    pub(super) fn after<K: DecodeAll>(&self, list: &str) -> Answer<Option<K>> {
        let read = |text| {
            let key = URL_SAFE_NO_PAD.decode(str::strip_prefix(text, list)?.strip_prefix('.')?);
            K::decode_all(&mut key.ok()?.as_slice()).ok()
        };
        let reason = "not from this list: pass next_cursor as it came";
        let cursor = given(&self.cursor).map(read);
        cursor.map(|key| key.ok_or_else(|| QueryError::invalid("cursor", reason))).transpose()
    }
}

/// A cursor holds a key and no offset, so items that arrive meanwhile do not shift the pages.
pub(super) fn cursor(list: &str, key: impl Encode) -> String {
    format!("{list}.{}", URL_SAFE_NO_PAD.encode(key.encode()))
}

/// Cuts rows that were read with a limit one too high, and gives a cursor if that left one out.
pub(super) fn cut<T, K: Encode>(
    rows: &mut Vec<T>,
    limit: u32,
    list: &str,
    key: impl Fn(&T) -> K,
) -> Option<String> {
    let more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    rows.last().filter(|_| more).map(|last| cursor(list, key(last)))
}

/// One page of a list.
#[derive(Serialize, ToSchema, SimpleObject)]
#[graphql(concrete(name = "ToolPage", params(Tool)))]
#[graphql(concrete(name = "RevisionPage", params(Revision)))]
#[graphql(concrete(name = "PaymentPage", params(Payment)))]
#[graphql(concrete(name = "PurchasePage", params(Purchase)))]
#[graphql(concrete(name = "ChannelPage", params(Channel)))]
#[graphql(concrete(name = "ChequebookPage", params(Chequebook)))]
#[graphql(concrete(name = "ChequeTotalPage", params(ChequeTotal)))]
#[graphql(concrete(name = "CreatorEarningsPage", params(CreatorEarnings)))]
#[graphql(concrete(name = "ToolEarningsPage", params(ToolEarnings)))]
#[graphql(concrete(name = "DailyEarningsPage", params(DailyEarnings)))]
pub(crate) struct Page<T: OutputType> {
    pub(crate) items: Vec<T>,
    /// Leads to the next page. Null on the last.
    pub(crate) next_cursor: Option<String>,
}
