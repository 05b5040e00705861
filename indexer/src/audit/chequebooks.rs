//! The database's chequebooks against contract state.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_client::View;
use toolbooth_protocol::{ChequeTotal, Chequebook};

use super::Differences;
use crate::{
    error::Result,
    store::{ChequeTotalRow, ChequebookRow, Connection, ForfeitsRow, ShortfallRow, Sql},
};

const ROWS_PER_READ: u32 = 256;

pub(super) async fn compare(
    snapshot: &mut Connection,
    view: &View,
    differences: &mut Differences,
) -> Result {
    if !snapshot.has_chequebooks().await? {
        return Ok(());
    }
    let on_chain = view.chequebooks().await?;
    let mut on_chain = BTreeMap::from_iter(on_chain.into_iter().map(|state| (state.id, state)));
    let (mut opened, mut held, mut last) = (0, U256::ZERO, None);
    loop {
        let select = Sql::new("SELECT * FROM chequebooks").filter(" WHERE id > ?", last);
        let rows: Vec<ChequebookRow> =
            select.push(" ORDER BY id LIMIT ?").bind(ROWS_PER_READ).all(snapshot).await?;
        if rows.is_empty() {
            break;
        }
        for row in &rows {
            (opened, last) = (opened + 1, Some(row.id));
            if row.closed_at.is_none() {
                held += U256::from(row.balance.0) + U256::from(row.bond.0);
            }
            compare_chequebook(row, on_chain.remove(&row.id), differences);
        }
        compare_totals(snapshot, view, &rows, differences).await?;
        compare_shortfalls(snapshot, view, &rows, differences).await?;
    }
    for id in on_chain.keys() {
        differences.add(format!("chequebook {id} is missing"));
    }
    let (totals, forfeited) =
        (view.chequebook_totals().await?, ForfeitsRow::load(snapshot).await?.total);
    differences.check("totals", "chequebooks", opened, totals.opened);
    differences.check("totals", "held in chequebooks", held, U256::from(totals.held.0));
    differences.check("totals", "forfeited", forfeited, U256::from(totals.forfeited.0));
    Ok(())
}

fn compare_chequebook(
    row: &ChequebookRow,
    on_chain: Option<Chequebook>,
    differences: &mut Differences,
) {
    let (subject, stored) = (format!("chequebook {}", row.id), row.state());
    differences.check(&subject, "closed", row.closed_at.is_some(), on_chain.is_none());
    let Some(on_chain) = on_chain else { return };
    macro_rules! check {
        ($($field:ident),*) => {
            // No `..`, so that a field cannot be left out.
            let Chequebook { $($field),* } = on_chain;
            $(differences.check(&subject, stringify!($field), stored.$field, $field);)*
        };
    }
    check!(id, payer, session_key, balance, bond, claimed, bounced, status);
}

/// State cannot list a chequebook's totals. One that the database lacks shows in the replay.
async fn compare_totals(
    snapshot: &mut Connection,
    view: &View,
    chequebooks: &[ChequebookRow],
    differences: &mut Differences,
) -> Result {
    let ids = Vec::from_iter(chequebooks.iter().map(|row| row.id));
    let rows: Vec<ChequeTotalRow> = snapshot.find("chequebook", &ids).await?;
    let wanted = Vec::from_iter(rows.iter().map(|row| (row.chequebook, row.tool_id)));
    for (row, on_chain) in rows.iter().zip(view.cheque_totals(&wanted).await?) {
        let kept = row
            .deleted_at
            .is_none()
            .then_some(ChequeTotal { claimed: row.claimed, calls: row.calls });
        let (subject, field) = (
            format!("chequebook {}", row.chequebook),
            format!("the total of tool {}", row.tool_id),
        );
        differences.check(&subject, &field, kept.unwrap_or_default(), on_chain);
    }
    Ok(())
}

/// Only a chequebook that has bounced can have any on chain, and `bounced` is compared already.
async fn compare_shortfalls(
    snapshot: &mut Connection,
    view: &View,
    chequebooks: &[ChequebookRow],
    differences: &mut Differences,
) -> Result {
    if !snapshot.has_ratings().await? {
        return Ok(());
    }
    let ids = Vec::from_iter(chequebooks.iter().map(|row| row.id));
    let stored: Vec<ShortfallRow> = snapshot.find("chequebook", &ids).await?;
    let mut on_chain = Vec::new();
    for row in chequebooks.iter().filter(|row| row.bounced_at.is_some()) {
        let unpaid = view.shortfalls(row.id).await?;
        on_chain.extend(unpaid.into_iter().map(|shortfall| ShortfallRow::new(row.id, shortfall)));
    }
    let [stored, on_chain] = [stored, on_chain].map(|rows| {
        BTreeMap::from_iter(rows.into_iter().map(|row| ((row.chequebook, row.tool_id), row)))
    });
    for key @ (id, tool) in BTreeSet::from_iter(stored.keys().chain(on_chain.keys())) {
        let terms = |row: &ShortfallRow| (row.amount, row.revision, row.calls, row.memo);
        let (subject, field) =
            (format!("chequebook {id}"), format!("the shortfall of tool {tool}"));
        differences.check(
            &subject,
            &field,
            stored.get(key).map(terms),
            on_chain.get(key).map(terms),
        );
    }
    Ok(())
}
