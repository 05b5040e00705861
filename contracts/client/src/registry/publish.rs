//! Registering and updating records.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use parity_scale_codec::Encode;
use toolbooth_protocol::{
    Change, Event, Function, Manifest, PackedFunctions, PartRef, Registration, Tool,
    ToolDefinition, ToolError, limits, pack_functions,
    rules::{self, Context},
};

use super::{Registry, UNFINALIZED_TRANSACTIONS};
use crate::{Cost, Error, Receipt, Signer, error::Result};

/// Registrations in one transaction: a quarter of a block's proof size, at most.
const REGISTRATIONS_PER_MESSAGE: usize = 16;
/// What a message's input holds beside its registrations: the selector and their count.
const MESSAGE_OVERHEAD: usize = 8;

impl Registry {
    /// Registers `records` under the signer, and returns them as the chain now has them.
    ///
    /// All are validated before anything is sent. It then waits for finality twice: for the
    /// uploads of functions, and for the batches of registrations. `progress` is told the size of
    /// each batch that is finalized. After an error, some batches may have landed.
    pub async fn register(
        &self,
        signer: &Signer,
        records: &[ToolDefinition],
        progress: impl Fn(usize) + Sync,
    ) -> Result<Vec<ToolDefinition>> {
        let mut packed = Vec::new();
        for record in records {
            record.validate_for_registration()?;
            rules::check_wallet(record.price_per_call, record.creator_wallet, self.address)?;
            self.check_prices(record)?;
            packed.push(pack_functions(&record.functions)?);
        }

        let prepare = |(index, functions): (usize, Option<PackedFunctions>)| async move {
            let manifest = self.upload(signer, functions).await?;
            Ok::<_, Error>(records[index].to_registration(manifest)?)
        };
        let uploads = stream::iter(packed.into_iter().enumerate()).map(prepare);
        let registrations = uploads.buffered(UNFINALIZED_TRANSACTIONS).try_collect().await?;

        let progress = &progress;
        let send = |batch: Vec<Registration>| async move {
            let outcome = self.send_logged(signer, self.call("register", &batch)).await?;
            progress(batch.len());
            Ok::<_, Error>(self.log_of(&outcome)?.collect::<Vec<_>>())
        };
        let log = stream::iter(batches(registrations))
            .map(send)
            .buffered(UNFINALIZED_TRANSACTIONS)
            .try_concat()
            .await?;

        let mut registered = Vec::new();
        for (record, entry) in records.iter().zip(log) {
            let Event::Registered { owner, registration } = entry.event else {
                return Err(Error::NotARegistry(self.address));
            };
            let (now, liveness_ttl) = (entry.timestamp, self.config.liveness_ttl);
            let context = Context {
                caller: owner,
                registry: self.address,
                now,
                liveness_ttl,
                unit: self.unit(),
            };
            let mut stored = ToolDefinition::from_listing(&registration.listing)?;
            stored.functions.clone_from(&record.functions);
            registered.push(stored.with_state(
                &rules::register(&registration, &context)?,
                now,
                liveness_ttl,
            ));
        }
        Ok(registered)
    }

    /// Changes the signer's tool from `current` to the definition, functions, price and wallet of
    /// `record`, as one revision. Sends nothing, and returns `None`, if they are the same.
    pub async fn update(
        &self,
        signer: &Signer,
        current: &Tool,
        record: &ToolDefinition,
    ) -> Result<Option<Receipt>> {
        self.check_prices(record)?;
        let (mut change, new_functions) = difference(current, record)?;
        if change == Change::default() {
            return Ok(None);
        }
        if new_functions.is_some() {
            // Uploads cost fees, so first see that the rest of the change would be taken.
            let call = self.call("update", (current.state.id, current.state.revision, &change));
            self.chain.prepare_call(signer, &call).await?;
            change.listing = Some(record.to_listing(self.upload(signer, new_functions).await?)?);
        }
        self.change(signer, current, &change).await.map(Some)
    }

    /// Checks that each of a record's prices is a whole number of the [unit](Self::unit). The
    /// contract never reads a function's price, and a reader would round a fraction away.
    pub fn check_prices(&self, record: &ToolDefinition) -> Result<()> {
        let own = record.functions.iter().filter_map(Function::own_price);
        match own.chain([record.price_per_call]).all(|it| it.round_down(self.unit()) == it) {
            true => Ok(()),
            false => Err(ToolError::FractionalAmount(self.unit()).into()),
        }
    }

    /// What [`update`](Self::update) would cost or, with no `current` tool, [`register`](Self::register).
    /// This sends nothing.
    pub async fn publishing_cost(
        &self,
        signer: &Signer,
        current: Option<&Tool>,
        record: &ToolDefinition,
    ) -> Result<Cost> {
        record.validate_for_registration()?;
        self.check_prices(record)?;
        let (change, functions) = match current {
            Some(current) => difference(current, record)?,
            None => (Change::default(), pack_functions(&record.functions)?),
        };
        let parts = functions.iter().flat_map(|functions| &functions.parts);
        let mut calls = Vec::from_iter(parts.map(|part| self.call("upload", part)));
        // Where the parts will be does not change the cost.
        let manifest = functions.map(|PackedFunctions { hash, parts, .. }| Manifest {
            hash,
            parts: vec![PartRef { block: 0, sequence: 0 }; parts.len()],
        });
        match current.map(|current| &current.state) {
            None => calls.push(self.call("register", vec![record.to_registration(manifest)?])),
            Some(_) if change == Change::default() => {}
            Some(tool) => {
                let listing = manifest.map(|it| record.to_listing(Some(it))).transpose()?;
                let change = Change { listing: listing.or(change.listing), ..change };
                calls.push(self.call("update", (tool.id, tool.revision, change)));
            }
        }
        let mut total = Cost::default();
        for call in &calls {
            total = total.checked_add(self.chain.cost(signer, call, false).await?)?;
        }
        Ok(total)
    }

    /// Applies `change` to the signer's tool, if it is still as `current` has it.
    pub async fn change(
        &self,
        signer: &Signer,
        current: &Tool,
        change: &Change,
    ) -> Result<Receipt> {
        self.send(signer, self.call("update", (current.state.id, current.state.revision, change)))
            .await
    }

    async fn upload(
        &self,
        signer: &Signer,
        functions: Option<PackedFunctions>,
    ) -> Result<Option<Manifest>> {
        let Some(functions) = functions else { return Ok(None) };
        let upload = |call| async move {
            let outcome = self.send_logged(signer, call).await?;
            let entry = self.log_of(&outcome)?.next().ok_or(Error::NotARegistry(self.address))?;
            Ok::<_, Error>(PartRef { block: outcome.receipt.block, sequence: entry.sequence })
        };
        let calls: Vec<_> = functions.parts.iter().map(|part| self.call("upload", part)).collect();
        let parts = try_join_all(calls.into_iter().map(upload)).await?;
        Ok(Some(Manifest { hash: functions.hash, parts }))
    }
}

/// What turns `current` into `record`, and the functions to upload first. Its listing lacks those.
fn difference(
    current: &Tool,
    record: &ToolDefinition,
) -> Result<(Change, Option<PackedFunctions>)> {
    record.validate_for_registration()?;
    if record.creator_wallet.is_none() && current.state.wallet.is_some() {
        return Err(ToolError::MissingCreatorWallet.into());
    }
    let functions = pack_functions(&record.functions)?;
    let hash = functions.as_ref().map(|packed| packed.hash);
    let kept = current.listing.manifest.clone().filter(|manifest| Some(manifest.hash) == hash);
    let new_functions = functions.filter(|_| kept.is_none());

    let listing = record.to_listing(kept)?;
    let change = Change {
        price: Some(record.price_per_call).filter(|price| *price != current.state.price),
        wallet: record.creator_wallet.filter(|wallet| Some(*wallet) != current.state.wallet),
        listing: (listing != current.listing || new_functions.is_some()).then_some(listing),
    };
    Ok((change, new_functions))
}

/// Groups registrations, in order, into as few messages as fit.
fn batches(registrations: Vec<Registration>) -> Vec<Vec<Registration>> {
    let mut batches: Vec<Vec<Registration>> = Vec::new();
    let mut room = 0;
    for registration in registrations {
        let size = registration.encoded_size();
        match batches.last_mut() {
            Some(batch) if size <= room && batch.len() < REGISTRATIONS_PER_MESSAGE => {
                batch.push(registration)
            }
            _ => {
                batches.push(vec![registration]);
                room = limits::INPUT_BYTES - MESSAGE_OVERHEAD;
            }
        }
        room -= size;
    }
    batches
}
