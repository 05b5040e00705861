//! Statements, written once for both databases. Their text is only ever made of literals.

use std::fmt::Write;

use futures::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Postgres, Sqlite, postgres::PgArguments, query::Query, sqlite::SqliteArguments,
};

use super::{
    Table,
    cell::{Cell, Column},
    connection::{Connection, Row, answer},
};
use crate::error::Result;

/// A statement with a `?` for each of its values.
pub(crate) struct Sql {
    text: String,
    values: Vec<Cell>,
}

impl Sql {
    pub(crate) fn new(text: &'static str) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub(crate) fn push(mut self, text: &'static str) -> Self {
        self.text.push_str(text);
        self
    }

    /// Adds `items`, with commas between them.
    pub(crate) fn push_list(mut self, items: impl IntoIterator<Item = &'static str>) -> Self {
        for (index, item) in items.into_iter().enumerate() {
            self = self.push(if index == 0 { "" } else { ", " }).push(item);
        }
        self
    }

    pub(crate) fn bind(self, value: impl Column) -> Self {
        self.bind_cells([value.to_cell()])
    }

    pub(crate) fn bind_cells(mut self, cells: impl IntoIterator<Item = Cell>) -> Self {
        self.values.extend(cells);
        self
    }

    /// Adds `condition` and its value, if there is a value.
    pub(crate) fn filter(self, condition: &'static str, value: Option<impl Column>) -> Self {
        match value {
            Some(value) => self.push(condition).bind(value),
            None => self,
        }
    }

    /// Adds `IN (…)`. The list is padded to a power of four, so that few statements are prepared.
    pub(crate) fn among(self, values: &[impl Column]) -> Self {
        let Some(last) = values.last() else { return self.push(" IN (NULL)") };
        let mut length = 1;
        while length < values.len() {
            length *= 4;
        }
        let padded = values.iter().chain(std::iter::repeat(last)).take(length);
        let marks = std::iter::repeat_n("?", length);
        self.push(" IN (").push_list(marks).push(")").bind_cells(padded.map(Column::to_cell))
    }

    /// Runs it, and returns the number of rows that it changed.
    pub(crate) async fn run(self, connection: &mut Connection) -> Result<u64> {
        Ok(match connection {
            Connection::Sqlite(connection) => {
                answer(self.sqlite().execute(&mut **connection)).await?.rows_affected()
            }
            Connection::Postgres(connection) => {
                answer(self.postgres().execute(&mut **connection)).await?.rows_affected()
            }
        })
    }

    pub(crate) async fn rows(self, connection: &mut Connection) -> Result<Vec<Row>> {
        Ok(match connection {
            Connection::Sqlite(connection) => {
                let rows = answer(self.sqlite().fetch_all(&mut **connection)).await?;
                rows.into_iter().map(Row::Sqlite).collect()
            }
            Connection::Postgres(connection) => {
                let rows = answer(self.postgres().fetch_all(&mut **connection)).await?;
                rows.into_iter().map(Row::Postgres).collect()
            }
        })
    }

    pub(crate) async fn all<T: Table>(self, connection: &mut Connection) -> Result<Vec<T>> {
        self.rows(connection).await?.iter().map(T::read).collect()
    }

    /// Visits the rows as they come, so that any number of them takes little memory.
    pub(crate) async fn each<T: Table>(
        self,
        connection: &mut Connection,
        mut visit: impl FnMut(T),
    ) -> Result {
        match connection {
            Connection::Sqlite(connection) => {
                let mut rows = self.sqlite().fetch(&mut **connection);
                while let Some(row) = answer(rows.try_next()).await? {
                    visit(T::read(&Row::Sqlite(row))?);
                }
            }
            Connection::Postgres(connection) => {
                let mut rows = self.postgres().fetch(&mut **connection);
                while let Some(row) = answer(rows.try_next()).await? {
                    visit(T::read(&Row::Postgres(row))?);
                }
            }
        }
        Ok(())
    }

    fn sqlite(self) -> Query<'static, Sqlite, SqliteArguments> {
        let query = sqlx::query(AssertSqlSafe(self.text));
        self.values.into_iter().fold(query, |query, cell| match cell {
            Cell::Int(value) => query.bind(value),
            Cell::Bytes(value) => query.bind(value),
            Cell::Text(value) => query.bind(value),
        })
    }

    pub(super) fn postgres(self) -> Query<'static, Postgres, PgArguments> {
        let mut numbered = String::with_capacity(2 * self.text.len());
        for (index, piece) in self.text.split('?').enumerate() {
            if index > 0 {
                write!(numbered, "${index}").expect("a string takes any text");
            }
            numbered.push_str(piece);
        }
        let query = sqlx::query(AssertSqlSafe(numbered));
        self.values.into_iter().fold(query, |query, cell| match cell {
            Cell::Int(value) => query.bind(value),
            Cell::Bytes(value) => query.bind(value),
            Cell::Text(value) => query.bind(value),
        })
    }
}
