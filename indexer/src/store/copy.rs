//! PostgreSQL's binary `COPY`, which takes many new rows for less work than `INSERT`.

use sqlx::PgConnection;

use super::{Cell, Table, connection::answer};
use crate::error::Result;

/// The format's signature, then no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: [u8; 2] = (-1i16).to_be_bytes();
const NULL: [u8; 4] = (-1i32).to_be_bytes();
/// The server stores one message's rows while the next is encoded.
const MESSAGE_BYTES: usize = 64 << 10;

pub(super) async fn copy_in<T: Table>(connection: &mut PgConnection, rows: &[T]) -> Result {
    let columns = Vec::from_iter(T::COLUMNS.iter().map(|(name, _)| *name)).join(", ");
    let statement = format!("COPY {} ({columns}) FROM STDIN (FORMAT binary)", T::NAME);
    let mut copy = answer(connection.copy_in_raw(&statement)).await?;

    let mut message = HEADER.to_vec();
    for row in rows {
        encode(&row.cells(), &mut message);
        if message.len() >= MESSAGE_BYTES {
            answer(copy.send(&message[..])).await?;
            message.clear();
        }
    }
    message.extend(TRAILER);
    answer(copy.send(message)).await?;
    answer(copy.finish()).await.map(drop)
}

/// The protocol's limits keep a row's cells, and a cell's bytes, far below what their counts hold.
fn encode(cells: &[Cell], message: &mut Vec<u8>) {
    message.extend((cells.len() as i16).to_be_bytes());
    for cell in cells {
        let bytes: &[u8] = match cell {
            Cell::Int(Some(number)) => &number.to_be_bytes(),
            Cell::Bytes(Some(bytes)) => bytes,
            Cell::Text(Some(text)) => text.as_bytes(),
            _ => {
                message.extend(NULL);
                continue;
            }
        };
        message.extend((bytes.len() as i32).to_be_bytes());
        message.extend_from_slice(bytes);
    }
}
