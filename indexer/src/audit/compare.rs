//! One table of two databases, cell by cell, in bounded memory.

use std::{collections::VecDeque, iter::repeat_n};

use super::Differences;
use crate::{
    error::Result,
    store::{Cell, Connection, Sql, Table},
};

const ROWS_PER_READ: u32 = 256;

pub(super) async fn compare_table<T: Table>(
    stored: &mut Connection,
    expected: &mut Connection,
    differences: &mut Differences,
) -> Result {
    let (mut stored, mut expected) = (Scan::new(stored), Scan::new(expected));
    let (Some(mut left), mut right) =
        (differences.note(stored.next::<T>().await)?, expected.next::<T>().await?)
    else {
        return Ok(());
    };
    loop {
        let key = |row: &Option<Vec<Cell>>| row.as_ref().map(|row| row[..T::KEY].to_vec());
        let Some(lowest) = key(&left).into_iter().chain(key(&right)).min() else { return Ok(()) };
        let found = left.take_if(|row| row.starts_with(&lowest));
        let wanted = right.take_if(|row| row.starts_with(&lowest));
        compare_rows::<T>(&lowest, found.as_deref(), wanted.as_deref(), differences);

        if found.is_some() {
            let Some(next) = differences.note(stored.next::<T>().await)? else { return Ok(()) };
            left = next;
        }
        if wanted.is_some() {
            right = expected.next::<T>().await?;
        }
    }
}

fn compare_rows<T: Table>(
    key: &[Cell],
    found: Option<&[Cell]>,
    wanted: Option<&[Cell]>,
    differences: &mut Differences,
) {
    let row =
        || format!("{} row {}", T::NAME, Vec::from_iter(key.iter().map(Cell::to_string)).join(" "));
    let (found, wanted) = match (found, wanted) {
        (Some(found), Some(wanted)) => (found, wanted),
        (Some(_), None) => return differences.add(format!("{} follows from no event", row())),
        (None, _) => return differences.add(format!("{} is missing", row())),
    };
    for ((column, _), (found, wanted)) in T::COLUMNS.iter().zip(found.iter().zip(wanted)) {
        let same = match *column {
            // None of these follows from the log.
            "node_seen_at" | "ethereum_hash" | "transaction_fee" => true,
            // Another release may word it otherwise.
            "invalid_reason" => found.is_null() == wanted.is_null(),
            _ => found == wanted,
        };
        if !same {
            differences.add(format!("{}: {column} is {found}, but the log gives {wanted}", row()));
        }
    }
}

/// Reads a table in the order of its key, which is the same in both databases and for [`Cell`].
struct Scan<'a> {
    connection: &'a mut Connection,
    rows: VecDeque<Vec<Cell>>,
    last_key: Option<Vec<Cell>>,
}

impl<'a> Scan<'a> {
    fn new(connection: &'a mut Connection) -> Self {
        Self { connection, rows: VecDeque::new(), last_key: None }
    }

    async fn next<T: Table>(&mut self) -> Result<Option<Vec<Cell>>> {
        if self.rows.is_empty() {
            let mut select = Sql::new("SELECT * FROM ").push(T::NAME);
            if let Some(key) = self.last_key.clone() {
                select = select.push(" WHERE (").push_list(T::key_columns()).push(") > (");
                select = select.push_list(repeat_n("?", T::KEY)).push(")").bind_cells(key);
            }
            let select = select.push(" ORDER BY ").push_list(T::key_columns()).push(" LIMIT ?");
            for row in select.bind(ROWS_PER_READ).rows(self.connection).await? {
                let cells = T::COLUMNS.iter().map(|(column, kind)| row.cell(column, *kind));
                let cells = cells.collect::<Result<Vec<_>>>()?;
                self.last_key = Some(cells[..T::KEY].to_vec());
                self.rows.push_back(cells);
            }
        }
        Ok(self.rows.pop_front())
    }
}
