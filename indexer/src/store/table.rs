//! Rows as structs, read and written in bulk.

use std::collections::BTreeSet;

use super::{
    Sql,
    cell::{Cell, Column, Kind},
    connection::{Connection, Row, answer},
    copy::copy_in,
};
use crate::error::Result;

/// Values in one `IN` list.
pub(super) const KEYS_PER_READ: usize = 1024;
const PAIRS_PER_READ: usize = 256;
/// Rows in one statement to SQLite. A power of four.
const SQLITE_ROWS: usize = 256;
/// Rows in one statement to PostgreSQL, whose messages must stay far below 1 GiB.
const POSTGRES_ROWS: usize = 4096;
/// Fewer rows than this are not worth the second round trip that `COPY` takes.
const COPY_ROWS: usize = 128;

/// A struct with a field for each column of a table.
pub(crate) trait Table: Sized + Send + Sync {
    const NAME: &'static str;
    const COLUMNS: &'static [(&'static str, Kind)];
    /// How many of the first columns are the primary key.
    const KEY: usize;

    fn cells(&self) -> Vec<Cell>;

    fn read(row: &Row) -> Result<Self>;

    fn key_columns() -> impl Iterator<Item = &'static str> {
        Self::COLUMNS[..Self::KEY].iter().map(|(name, _)| *name)
    }
}

macro_rules! table {
    (
        $(#[$doc:meta])*
        $visibility:vis struct $row:ident in $name:literal keyed by $key:literal {
            $($field:ident: $type:ty,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        $visibility struct $row {
            $(pub(crate) $field: $type,)*
        }

        impl Table for $row {
            const NAME: &'static str = $name;
            const COLUMNS: &'static [(&'static str, Kind)] =
                &[$((stringify!($field), <$type>::KIND)),*];
            const KEY: usize = $key;

            fn cells(&self) -> Vec<Cell> {
                vec![$(self.$field.to_cell()),*]
            }

            fn read(row: &Row) -> Result<Self> {
                Ok(Self { $($field: row.get(stringify!($field))?,)* })
            }
        }
    };
}
pub(super) use table;

/// What to do with a row whose key is taken.
#[derive(Clone, Copy)]
pub(super) enum Conflict {
    Fail,
    Replace,
    /// Keep the old row. The rows that were new are returned.
    Keep,
}

impl Connection {
    /// The rows whose `column` holds one of `values`.
    pub(crate) async fn find<T: Table>(
        &mut self,
        column: &'static str,
        values: &[impl Column + Sync],
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for values in values.chunks(KEYS_PER_READ) {
            let select = Sql::new("SELECT * FROM ").push(T::NAME).push(" WHERE ").push(column);
            found.extend(select.among(values).all(self).await?);
        }
        Ok(found)
    }

    /// The rows that have one of these `keys` in the first two columns, and perhaps others that pair
    /// the same values.
    pub(super) async fn find_pairs<T: Table, A, B>(&mut self, keys: &[(A, B)]) -> Result<Vec<T>>
    where
        A: Column + Copy + Ord + Sync,
        B: Column + Copy + Ord + Sync,
    {
        let mut found = Vec::new();
        for keys in keys.chunks(PAIRS_PER_READ) {
            let select = {
                let firsts = Vec::from_iter(BTreeSet::from_iter(keys.iter().map(|key| key.0)));
                let seconds = Vec::from_iter(BTreeSet::from_iter(keys.iter().map(|key| key.1)));
                let select = Sql::new("SELECT * FROM ").push(T::NAME).push(" WHERE ");
                let select = select.push(T::COLUMNS[0].0).among(&firsts).push(" AND ");
                select.push(T::COLUMNS[1].0).among(&seconds)
            };
            found.extend(select.all(self).await?);
        }
        Ok(found)
    }

    /// Inserts `rows`, whose keys all differ. See [`Conflict::Keep`] for the result.
    pub(super) async fn insert<T: Table>(
        &mut self,
        mut rows: &[T],
        conflict: Conflict,
    ) -> Result<Vec<Row>> {
        let mut returned = Vec::new();
        if let (Self::Postgres(connection), Conflict::Fail) = (&mut *self, conflict)
            && rows.len() >= COPY_ROWS
        {
            return copy_in(connection, rows).await.map(|()| returned);
        }
        while !rows.is_empty() {
            let names = T::COLUMNS.iter().map(|(name, _)| *name);
            let mut sql = Sql::new("INSERT INTO ").push(T::NAME).push(" (").push_list(names);
            let chunk;
            if let Self::Postgres(connection) = self {
                // An array for each column: one prepared statement serves any number of rows.
                (chunk, rows) = rows.split_at(rows.len().min(POSTGRES_ROWS));
                sql = sql.push(") SELECT * FROM UNNEST(").push_list(marks::<T>()).push(")");
                let mut query = on_conflict::<T>(sql, conflict).postgres();
                for column in transpose(chunk) {
                    query = match column {
                        Array::Int(values) => query.bind(values),
                        Array::Bytes(values) => query.bind(values),
                        Array::Text(values) => query.bind(values),
                    };
                }
                let new = answer(query.fetch_all(&mut **connection)).await?;
                returned.extend(new.into_iter().map(Row::Postgres));
            } else {
                (chunk, rows) = rows.split_at(4usize.pow(rows.len().min(SQLITE_ROWS).ilog(4)));
                for (index, row) in chunk.iter().enumerate() {
                    sql = sql.push(if index == 0 { ") VALUES (" } else { "), (" });
                    sql = sql.push_list(marks::<T>()).bind_cells(row.cells());
                }
                returned.extend(on_conflict::<T>(sql.push(")"), conflict).rows(self).await?);
            }
        }
        Ok(returned)
    }
}

fn marks<T: Table>() -> impl Iterator<Item = &'static str> {
    std::iter::repeat_n("?", T::COLUMNS.len())
}

fn on_conflict<T: Table>(sql: Sql, conflict: Conflict) -> Sql {
    match conflict {
        Conflict::Fail => sql,
        Conflict::Keep => {
            sql.push(" ON CONFLICT DO NOTHING RETURNING ").push_list(T::key_columns())
        }
        Conflict::Replace => {
            let mut sql = sql.push(" ON CONFLICT (").push_list(T::key_columns());
            for (index, (name, _)) in T::COLUMNS[T::KEY..].iter().enumerate() {
                sql = sql.push(if index == 0 { ") DO UPDATE SET " } else { ", " });
                sql = sql.push(name).push(" = excluded.").push(name);
            }
            sql
        }
    }
}

enum Array {
    Int(Vec<Option<i64>>),
    Bytes(Vec<Option<Vec<u8>>>),
    Text(Vec<Option<String>>),
}

fn transpose<T: Table>(rows: &[T]) -> Vec<Array> {
    let empty = |(_, kind): &(&str, Kind)| match kind {
        Kind::Int => Array::Int(Vec::with_capacity(rows.len())),
        Kind::Bytes => Array::Bytes(Vec::with_capacity(rows.len())),
        Kind::Text => Array::Text(Vec::with_capacity(rows.len())),
    };
    let mut arrays: Vec<Array> = T::COLUMNS.iter().map(empty).collect();
    for row in rows {
        for (array, cell) in arrays.iter_mut().zip(row.cells()) {
            match (array, cell) {
                (Array::Int(values), Cell::Int(value)) => values.push(value),
                (Array::Bytes(values), Cell::Bytes(value)) => values.push(value),
                (Array::Text(values), Cell::Text(value)) => values.push(value),
                _ => unreachable!("a column's type gives both its kind and its cells"),
            }
        }
    }
    arrays
}
