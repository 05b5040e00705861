//! The ledger file's rows for chequebooks.

use toolbooth_protocol::{Amount, ChequebookId};

use super::{Database, from_json, integer, to_json};
use crate::{
    clock::today,
    error::{Error, Result},
    ledger::{ChequeCharges, ChequeKey},
};

impl Database {
    /// Every account of a chequebook, and whether it is closed for good.
    pub(crate) async fn cheques(&mut self) -> Result<Vec<(ChequeCharges, bool)>> {
        self.accounts("SELECT account, closed FROM cheques ORDER BY chequebook, tool").await
    }

    /// Those that are not.
    pub(crate) async fn open_cheques(&mut self) -> Result<Vec<ChequeCharges>> {
        let select = sqlx::query_scalar("SELECT account FROM cheques WHERE NOT closed");
        let rows: Vec<String> = select.fetch_all(&mut self.0).await.map_err(Error::ledger)?;
        rows.iter().map(|charges| from_json(charges)).collect()
    }

    pub(in crate::ledger) async fn save_cheques(
        &mut self,
        charges: &ChequeCharges,
        closed: bool,
    ) -> Result {
        let insert = sqlx::query("INSERT OR REPLACE INTO cheques VALUES (?, ?, ?, ?, ?)")
            .bind(integer(charges.id.0)?)
            .bind(charges.tool.to_string())
            .bind(closed)
            .bind(!charges.claimed.is_zero())
            .bind(to_json(charges)?);
        insert.execute(&mut self.0).await.map_err(Error::ledger)?;
        self.note_cheque_claim(charges, closed).await
    }

    /// Notes what the chain has paid a tool out of a chequebook, unless that is known.
    pub(crate) async fn note_cheque_claim(
        &mut self,
        charges: &ChequeCharges,
        closed: bool,
    ) -> Result {
        let insert = sqlx::query("INSERT OR IGNORE INTO cheque_claims VALUES (?, ?, ?, ?, ?)")
            .bind(integer(charges.id.0)?)
            .bind(charges.tool.to_string())
            .bind(charges.claimed.to_string())
            .bind(closed)
            .bind(today());
        insert.execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    pub(in crate::ledger) async fn stored_totals(&mut self) -> Result<Vec<ChequeKey>> {
        let select = sqlx::query_as("SELECT chequebook, tool FROM cheques WHERE closed AND stored");
        let rows: Vec<(u64, String)> =
            select.fetch_all(&mut self.0).await.map_err(Error::ledger)?;
        let key = |(id, tool): (u64, String)| {
            Ok((ChequebookId(id), tool.parse().map_err(Error::ledger)?))
        };
        rows.into_iter().map(key).collect()
    }

    pub(in crate::ledger) async fn note_deleted_totals(&mut self, keys: &[ChequeKey]) -> Result {
        let update = sqlx::query(
            "UPDATE cheques SET stored = FALSE \
             WHERE (chequebook, tool) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))",
        );
        update.bind(to_json(&keys)?).execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    pub(crate) async fn smallest_claim(&mut self) -> Result<Amount> {
        let select = sqlx::query_scalar("SELECT amount FROM smallest_claim");
        let found: Option<String> =
            select.fetch_optional(&mut self.0).await.map_err(Error::ledger)?;
        found.map_or(Ok(Amount::ZERO), |amount| amount.parse().map_err(Error::ledger))
    }

    pub(in crate::ledger) async fn save_smallest_claim(&mut self, amount: Amount) -> Result {
        let insert = sqlx::query("INSERT OR REPLACE INTO smallest_claim VALUES (1, ?)");
        insert.bind(amount.to_string()).execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }
}
