//! The database's channels against contract state.

use std::collections::BTreeMap;

use alloy_primitives::U256;
use toolbooth_client::View;
use toolbooth_protocol::Channel;

use super::Differences;
use crate::{
    error::Result,
    store::{ChannelRow, Connection, Sql},
};

const ROWS_PER_READ: u32 = 1024;

pub(super) async fn compare(
    snapshot: &mut Connection,
    view: &View,
    differences: &mut Differences,
) -> Result {
    let on_chain = view.channels().await?;
    let mut on_chain = BTreeMap::from_iter(on_chain.into_iter().map(|state| (state.id, state)));
    let (mut opened, mut held, mut last) = (0, U256::ZERO, None);
    let mut more = snapshot.has_channels().await?;
    while more {
        let select = Sql::new("SELECT * FROM channels").filter(" WHERE id > ?", last);
        let select = select.push(" ORDER BY id LIMIT ?").bind(ROWS_PER_READ);
        let rows: Vec<ChannelRow> = select.all(snapshot).await?;
        more = !rows.is_empty();
        for row in &rows {
            (opened, last) = (opened + 1, Some(row.id));
            held += U256::from(row.state().balance().0);
            compare_channel(row, on_chain.remove(&row.id), differences);
        }
    }
    for id in on_chain.keys() {
        differences.add(format!("channel {id} is missing"));
    }
    let totals = view.channel_totals().await?;
    differences.check("totals", "channels", opened, totals.opened);
    differences.check("totals", "held in channels", held, U256::from(totals.held.0));
    Ok(())
}

fn compare_channel(row: &ChannelRow, on_chain: Option<Channel>, differences: &mut Differences) {
    let (subject, stored) = (format!("channel {}", row.id), row.state());
    differences.check(&subject, "removed", row.removed_at.is_some(), on_chain.is_none());
    let Some(on_chain) = on_chain else { return };
    macro_rules! check {
        ($($field:ident),*) => {
            // No `..`, so that a field cannot be left out.
            let Channel { $($field),* } = on_chain;
            $(differences.check(&subject, stringify!($field), stored.$field, $field);)*
        };
    }
    check!(id, tool, payer, session_key, deposit, claimed, calls, status);
}
