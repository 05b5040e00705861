//! Everything that is encoded or decoded through one runtime version's metadata.

mod config;
mod records;

use std::collections::{HashMap, HashSet};

use alloy_primitives::Bytes;
use parity_scale_codec::{Compact, Decode};
use scale_info::TypeDef;
use sp_crypto_hashing::{blake2_128, twox_128};
use subxt::{
    OfflineClient, OfflineClientAtBlock,
    config::DefaultExtrinsicParamsBuilder,
    error::DispatchError,
    ext::scale_value::{Composite, Value},
    tx::DynamicPayload,
    utils::{AccountId32, H256, MultiSignature},
};
use toolbooth_protocol::{Address, Hash};

pub(super) use self::config::{EncodedLocation, HubConfig, Version};
use self::records::Record;
use super::{BlockRef, Chain, funding::Funded};
use crate::{Error, Signer, error::Result};

/// A call to any pallet. Its arguments go by position, since their names differ between releases.
pub(super) type Call = DynamicPayload<Composite<()>>;

/// A transaction extension of Paseo's Hub. It holds a flag, and `true` is right for every origin.
const RESTRICT_ORIGINS: &str = "RestrictOrigins";

/// The XCM `Location` of Hub's token: one parent, and no junction.
pub(super) const TOKEN_LOCATION: [u8; 2] = [1, 0];

#[derive(Clone)]
pub(crate) struct Runtime(OfflineClientAtBlock<HubConfig>);

/// What one block's events say about its transactions and contracts.
#[derive(Default)]
pub(crate) struct BlockEvents {
    pub(crate) emitted: Vec<Emitted>,
    /// Why each failed transaction failed, by its index.
    pub(super) failures: HashMap<u32, String>,
    /// The fee of each signed transaction in native units, whatever it was paid in, by its index.
    pub(crate) fees: HashMap<u32, u128>,
    /// How many accounts each transaction created with the chain's token, by its index.
    pub(super) new_accounts: HashMap<u32, u32>,
    /// The storage deposit that each transaction locked, in native units, by its index.
    pub(super) deposits: HashMap<u32, u128>,
    /// The storage deposit that each got back, likewise.
    pub(super) refunds: HashMap<u32, u128>,
    /// Each fee that was paid in an asset, in its smallest unit.
    pub(super) asset_fees: HashMap<u32, u128>,
    /// What each transaction's swap took and gave, in the smallest units.
    pub(super) swaps: HashMap<u32, (u128, u128)>,
}

/// An event that a contract emitted.
#[derive(Clone)]
pub(crate) struct Emitted {
    /// The index of its transaction, unless the runtime called the contract by itself.
    pub(crate) transaction: Option<u32>,
    pub(crate) contract: Address,
    pub(crate) data: Vec<u8>,
}

impl Runtime {
    pub(super) fn new(config: HubConfig) -> Result<Self> {
        // The configuration is of one runtime, whatever the block.
        OfflineClient::new_with_config(config).at_block(0_u32).map(Self).map_err(Error::unsupported)
    }

    pub(crate) fn spec_version(&self) -> u32 {
        self.0.spec_version()
    }

    pub(super) fn constant<T: Decode>(&self, pallet: &str, name: &str) -> Result<T> {
        let constant =
            self.0.metadata_ref().pallet_by_name(pallet).and_then(|p| p.constant_by_name(name));
        decode(
            constant
                .ok_or_else(|| Error::unsupported(format!("it has no {pallet}.{name}")))?
                .value(),
        )
    }

    pub(super) fn has_call(&self, pallet: &str, name: &str) -> bool {
        let pallet = self.0.metadata_ref().pallet_by_name(pallet);
        pallet.is_some_and(|pallet| pallet.call_variant_by_name(name).is_some())
    }

    pub(super) fn pallet_index(&self, pallet: &str) -> Option<u8> {
        Some(self.0.metadata_ref().pallet_by_name(pallet)?.call_index())
    }

    /// If `extrinsic` only carries an Ethereum transaction, the hash that its wallet knows it by.
    pub(crate) fn ethereum_hash(&self, mut extrinsic: &[u8]) -> Option<Hash> {
        /// The bits of the version byte that mark an extrinsic with a signature or extensions.
        const NOT_BARE: u8 = 0b1100_0000;
        let pallet = self.0.metadata_ref().pallet_by_name("Revive")?;
        let call = [pallet.call_index(), pallet.call_variant_by_name("eth_transact")?.index];
        let (_, version, called) = <(Compact<u32>, u8, [u8; 2])>::decode(&mut extrinsic).ok()?;
        let payload =
            (version & NOT_BARE == 0 && called == call).then(|| decode::<Vec<u8>>(extrinsic));
        payload?.ok().map(Hash::keccak)
    }

    /// Whether this method of `ReviveApi` has a versioned form.
    pub(super) fn has_versioned(&self, method: &str) -> bool {
        self.output_type(&format!("{method}_versioned")).is_some()
    }

    /// Signs `funded`, to be valid for `lifetime` blocks from `birth`.
    pub(super) fn sign(
        &self,
        funded: &Funded,
        signer: &Signer,
        nonce: u64,
        birth: BlockRef,
        lifetime: u32,
    ) -> Result<Vec<u8>> {
        let sign = |payload: &[u8]| signer.keypair.sign(payload).0;
        self.transaction(
            (&funded.call, funded.fee_asset()),
            signer.id(),
            nonce,
            birth,
            lifetime,
            sign,
        )
    }

    /// `call` as a transaction of the greatest length that it can have, which nobody can send.
    pub(super) fn with_blank_signature(
        &self,
        call: &Call,
        fee_asset: Option<EncodedLocation>,
        birth: BlockRef,
    ) -> Result<Vec<u8>> {
        self.transaction((call, fee_asset), [0; 32], u32::MAX.into(), birth, 4, |_| [0; 64])
    }

    fn transaction(
        &self,
        (call, fee_asset): (&Call, Option<EncodedLocation>),
        account: [u8; 32],
        nonce: u64,
        birth: BlockRef,
        lifetime: u32,
        sign: impl FnOnce(&[u8]) -> [u8; 64],
    ) -> Result<Vec<u8>> {
        let mut params = DefaultExtrinsicParamsBuilder::new()
            .mortal_from_unchecked(lifetime.into(), birth.number.into(), H256(birth.hash.0))
            .nonce(nonce);
        if let Some(asset) = fee_asset {
            params = params.tip_of(0, asset);
        }
        let extrinsic = self.0.metadata_ref().extrinsic();
        // subxt signs version 4 transactions, which carry version 0 of the extensions.
        let mut extensions = extrinsic.transaction_extensions_by_version(0).into_iter().flatten();
        if extensions.any(|extension| extension.identifier() == RESTRICT_ORIGINS) {
            let enabled = Value::unnamed_composite([Value::bool(true)]);
            params = params.custom_extension(RESTRICT_ORIGINS, enabled);
        }
        // subxt's error names an extension that it does not know.
        let unsignable = |error| {
            Error::unsupported(format!("this program cannot sign its transactions ({error})"))
        };
        let transactions = self.0.transactions();
        let mut signable =
            transactions.create_signable_offline(call, params.build()).map_err(unsignable)?;
        let signature =
            MultiSignature::Sr25519(sign(&signable.signer_payload().map_err(unsignable)?));
        let signed = signable.sign_with_account_and_signature(&AccountId32(account), &signature);
        Ok(signed.map_err(unsignable)?.into_encoded())
    }

    fn output_type(&self, method: &str) -> Option<u32> {
        let api = self.0.metadata_ref().runtime_api_trait_by_name("ReviveApi")?;
        Some(api.method_by_name(method)?.output_ty())
    }

    /// The type of what [`Chain::revive_api`] returns for `method`.
    fn plain_output_type(&self, method: &str) -> Option<u32> {
        let Some(versioned) = self.output_type(&format!("{method}_versioned")) else {
            return self.output_type(method);
        };
        // The first variant holds a payload, whose one field is the plain output.
        let definition = |id| Some(&self.0.metadata_ref().types().resolve(id)?.type_def);
        let TypeDef::Variant(versions) = definition(versioned)? else { return None };
        let payload = versions.variants.first()?.fields.first()?.ty.id;
        let TypeDef::Composite(payload) = definition(payload)? else { return None };
        Some(payload.fields.first()?.ty.id)
    }

    /// Cuts the struct that a `ReviveApi` method returned into its fields, by name.
    pub(super) fn output_fields<'a>(
        &self,
        method: &str,
        mut bytes: &'a [u8],
    ) -> Result<HashMap<&str, &'a [u8]>> {
        let metadata = self.0.metadata_ref();
        let output = self.plain_output_type(method).and_then(|id| metadata.types().resolve(id));
        let Some(TypeDef::Composite(output)) = output.map(|ty| &ty.type_def) else {
            return Err(Error::unsupported(format!("it has no ReviveApi.{method}")));
        };

        let mut fields = HashMap::new();
        for field in &output.fields {
            let start = bytes;
            records::skip(metadata.types(), field.ty.id, &mut bytes).map_err(Error::unsupported)?;
            fields.insert(
                field.name.as_deref().unwrap_or_default(),
                &start[..start.len() - bytes.len()],
            );
        }
        Ok(fields)
    }

    /// Names an encoded `DispatchError`, as `Pallet::Error` where a pallet raised it.
    pub(super) fn dispatch_error(&self, bytes: &[u8]) -> String {
        match DispatchError::decode_from(bytes, self.0.metadata()) {
            Ok(DispatchError::Module(error)) => error.details_string(),
            Ok(other) => other.to_string(),
            Err(error) => format!("an error that cannot be decoded ({error})"),
        }
    }

    /// The events of `block`, from what [`Chain::encoded_events`] gave.
    pub(crate) fn events_of(&self, block: BlockRef, bytes: Option<Bytes>) -> Result<BlockEvents> {
        self.events(bytes.as_ref().map_or(&[0], |bytes| bytes)).map_err(|error| {
            Error::UndecodableEvent { block: block.number, reason: error.to_string() }
        })
    }

    /// Decodes every event of a block. One that fails hides all after it, so it fails them all.
    fn events(&self, bytes: &[u8]) -> records::Result<BlockEvents> {
        let (mut block, mut created) = (BlockEvents::default(), HashSet::new());
        let mut bought_for_fees = HashMap::<u32, u128>::new();
        for record in records::split(self.0.metadata_ref(), bytes)? {
            let Record { transaction, pallet, name, mut fields } = record;
            match (pallet, name, transaction) {
                ("Revive", "ContractEmitted", _) => {
                    let (contract, data) = Decode::decode(&mut fields)?;
                    block.emitted.push(Emitted { transaction, contract, data });
                }
                ("System", "ExtrinsicFailed", Some(index)) => {
                    block.failures.insert(index, self.dispatch_error(fields));
                }
                ("TransactionPayment", "TransactionFeePaid", Some(index)) => {
                    let (_payer, fee): ([u8; 32], u128) = Decode::decode(&mut fields)?;
                    block.fees.insert(index, fee);
                }
                // A fee's first swap buys the most that it can be, and a second sells the rest.
                ("AssetConversion", "SwapCreditExecuted", Some(index)) => {
                    let (taken, given): (u128, u128) = Decode::decode(&mut fields)?;
                    let tokens = bought_for_fees.entry(index);
                    tokens.and_modify(|it| *it = it.saturating_sub(taken)).or_insert(given);
                }
                ("AssetTxPayment", "AssetTxFeePaid", Some(index)) => {
                    let (_payer, fee, _tip): ([u8; 32], u128, u128) = Decode::decode(&mut fields)?;
                    if fields == TOKEN_LOCATION {
                        block.fees.insert(index, fee);
                    } else {
                        block.asset_fees.insert(index, fee);
                        block.fees.extend(bought_for_fees.remove_entry(&index));
                    }
                }
                ("AssetConversion", "SwapExecuted", Some(index)) => {
                    let (_accounts, amounts): ([[u8; 32]; 2], _) = Decode::decode(&mut fields)?;
                    block.swaps.insert(index, amounts);
                }
                ("System", "NewAccount", Some(index)) => {
                    created.insert((index, <[u8; 32]>::decode(&mut fields)?));
                }
                // An asset can create an account too, which costs the signer nothing.
                ("Balances", "Endowed", Some(index)) => {
                    let is_new = created.remove(&(index, Decode::decode(&mut fields)?));
                    *block.new_accounts.entry(index).or_default() += u32::from(is_new);
                }
                // Only these say what moved. A chain with PGAS may take a deposit in that instead,
                // and refund less than a dry run shows.
                ("Balances", "TransferAndHold" | "TransferOnHold", Some(index)) => {
                    let amount = fields.last_chunk().ok_or("a hold has no amount")?;
                    let totals = match name {
                        "TransferAndHold" => &mut block.deposits,
                        _ => &mut block.refunds,
                    };
                    let total = totals.entry(index).or_default();
                    *total = total.saturating_add(u128::from_le_bytes(*amount));
                }
                _ => {}
            }
        }
        Ok(block)
    }
}

impl Chain {
    /// The events of `block`, which `runtime` wrote.
    pub(crate) async fn events(&self, block: BlockRef, runtime: &Runtime) -> Result<BlockEvents> {
        runtime.events_of(block, self.encoded_events(block).await?)
    }

    pub(crate) async fn encoded_events(&self, block: BlockRef) -> Result<Option<Bytes>> {
        self.node().large_storage(storage_key("System", "Events", &[]), block).await
    }

    /// The same, but it fails if they do not fit one reply.
    pub(crate) async fn encoded_events_if_small(&self, block: BlockRef) -> Result<Option<Bytes>> {
        self.node().storage(storage_key("System", "Events", &[]), block.hash).await
    }
}

/// The key of a storage entry. `suffix` is a map's key, already hashed.
pub(super) fn storage_key(pallet: &str, entry: &str, suffix: &[u8]) -> Vec<u8> {
    [&twox_128(pallet.as_bytes()), &twox_128(entry.as_bytes()), suffix].concat()
}

/// A map's key, as the hasher `Blake2_128Concat` has it.
pub(super) fn hashed(key: &[u8]) -> Vec<u8> {
    [&blake2_128(key), key].concat()
}

/// Decodes the start of `bytes`, whose shape is the same on every pallet-revive chain.
pub(super) fn decode<T: Decode>(mut bytes: &[u8]) -> Result<T> {
    T::decode(&mut bytes).map_err(Error::unsupported)
}
