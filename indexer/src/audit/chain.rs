//! The database against contract state.

use alloy_primitives::U256;
use futures::{StreamExt, TryStreamExt, stream};
use toolbooth_client::{Registry, View};
use toolbooth_protocol::{Info, Settings, Tool, ToolState};

use super::{Differences, channels, chequebooks};
use crate::{
    error::{Error, Result},
    store::{Connection, CreditRow, Head, Sql, StoredListing, ToolRow},
};

const TOOLS_PER_READ: usize = 1024;
/// Reads of contract state under way at once.
const PIPELINE: usize = 16;

/// Returns the number of tools on chain.
pub(super) async fn compare(
    snapshot: &mut Connection,
    head: &Head,
    registry: &Registry,
    differences: &mut Differences,
) -> Result<u32> {
    let (indexed, node) = (head.progress.block, registry.chain().finalized().await?.number);
    if node < indexed {
        return Err(Error::NodeBehind { node, indexed });
    }
    let view = registry.at(registry.chain().block(indexed).await?);
    let info = view.info().await?;
    differences.check("cursor", "block hash", head.progress.block_hash, view.block().hash);
    compare_totals(head, &info, differences);
    let (stored, Settings { close_delay_blocks, asset }) = (&head.deployment, registry.settings());
    differences.check("deployment", "block floor", stored.close_delay_blocks(), close_delay_blocks);
    differences.check("deployment", "asset", stored.asset, asset.map(|asset| asset.address));

    let states = view.tools().await?;
    for (page, states) in states.chunks(TOOLS_PER_READ).enumerate() {
        let compared =
            compare_tools(snapshot, &view, page * TOOLS_PER_READ, states, differences).await;
        differences.note(compared)?;
    }
    let surplus =
        Sql::new("SELECT position FROM tools WHERE position >= ?").bind(info.totals.tools);
    for row in surplus.rows(snapshot).await? {
        differences.add(format!("tool number {} is not on chain", row.get::<i64>("position")?));
    }

    let credits = Sql::new("SELECT * FROM credits").all::<CreditRow>(snapshot).await;
    for CreditRow { recipient, amount } in differences.note(credits)?.unwrap_or_default() {
        let on_chain = U256::from(view.credit(recipient).await?.0);
        differences.check(&recipient.to_string(), "credit", amount, on_chain);
    }
    let compared = channels::compare(snapshot, &view, differences).await;
    differences.note(compared)?;
    let compared = chequebooks::compare(snapshot, &view, differences).await;
    differences.note(compared)?;
    Ok(info.totals.tools)
}

fn compare_totals(
    Head { deployment, progress }: &Head,
    info: &Info,
    differences: &mut Differences,
) {
    let Info { config, log, totals, .. } = info;
    differences.check("deployment", "liveness_ttl", deployment.liveness_ttl, config.liveness_ttl);
    differences.check("deployment", "close_delay", deployment.close_delay, config.close_delay);
    differences.check("cursor", "time", progress.chain_time, info.now);
    differences.check("cursor", "last event", progress.sequence, log.sequence);
    differences.check("cursor", "last event's block", progress.event_block, log.block);
    differences.check("treasury", "address", progress.treasury, Some(info.treasury));
    differences.check("treasury", "offer", progress.treasury_offered_to, info.treasury_offered_to);
    differences.check("totals", "tools", progress.tools, totals.tools);
    differences.check("totals", "payments", progress.payments, totals.payments);
    differences.check("totals", "volume", progress.volume, U256::from(totals.volume.0));
    differences.check("totals", "commission", progress.commission, U256::from(totals.commission.0));
    differences.check("totals", "credits", progress.credits, U256::from(totals.credits.0));
}

/// Compares `states`, which start at position `first`. Functions need no comparing here: the
/// manifest is compared, and the replay holds them to its hash.
async fn compare_tools(
    snapshot: &mut Connection,
    view: &View,
    first: usize,
    states: &[ToolState],
    differences: &mut Differences,
) -> Result {
    let positions: Vec<u32> = (first as u32..).take(states.len()).collect();
    let rows: Vec<ToolRow> = snapshot.find("position", &positions).await?;
    let sequences: Vec<u64> = rows.iter().map(|row| row.listing).collect();
    let listings = StoredListing::load(snapshot, &sequences).await?;

    let reads: Vec<_> = states.iter().map(|state| view.tool(state.id)).collect();
    let tools: Vec<Option<Tool>> = stream::iter(reads).buffered(PIPELINE).try_collect().await?;

    for ((position, state), tool) in positions.into_iter().zip(states).zip(tools) {
        let subject = format!("tool {}", state.id);
        let Some(row) = rows.iter().find(|row| row.position == position) else {
            differences.add(format!("{subject} is missing"));
            continue;
        };
        macro_rules! check {
            ($($field:ident),*) => {
                // No `..`, so that a field cannot be left out.
                let ToolState { $($field),* } = state;
                $(differences.check(&subject, stringify!($field), &row.$field, $field);)*
            };
        }
        check!(
            id,
            owner,
            offered_to,
            operator,
            wallet,
            price,
            revision,
            status,
            created_at,
            last_seen_at,
            invocation_count,
            volume
        );
        if tool.map(|tool| tool.listing).as_ref() != Some(&listings[&row.listing].listing) {
            differences
                .add(format!("{subject}: its name, definition or manifest is not the chain's"));
        }
    }
    Ok(())
}
