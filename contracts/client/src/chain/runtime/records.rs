//! Cuts a block's `System.Events` into its records, by the runtime's metadata.
//!
//! subxt does this too, but steps through each byte array one element at a time, and contract
//! events are nearly all byte arrays.

use parity_scale_codec::{Compact, Decode};
use scale_info::{Field, PortableRegistry, TypeDef, TypeDefPrimitive, form::PortableForm};
use subxt::{
    Metadata,
    events::Phase,
    ext::scale_decode::visitor::{IgnoreVisitor, decode_with_visitor},
};

pub(super) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOPIC_BYTES: usize = 32;

/// One event of any pallet.
pub(super) struct Record<'a> {
    /// The index of its transaction, if it has one.
    pub(super) transaction: Option<u32>,
    pub(super) pallet: &'a str,
    pub(super) name: &'a str,
    /// Its fields, still encoded.
    pub(super) fields: &'a [u8],
}

/// Every record in `bytes`, which must hold nothing else.
pub(super) fn split<'a>(metadata: &'a Metadata, mut bytes: &'a [u8]) -> Result<Vec<Record<'a>>> {
    let count = length(&mut bytes)?;
    let records = (0..count).map(|_| record(metadata, &mut bytes)).collect::<Result<_>>()?;
    match bytes.len() {
        0 => Ok(records),
        left => Err(format!("{left} bytes follow the block's last event").into()),
    }
}

fn record<'a>(metadata: &'a Metadata, input: &mut &'a [u8]) -> Result<Record<'a>> {
    let (phase, pallet, variant) = <(Phase, u8, u8)>::decode(input)?;
    let unknown = || format!("the metadata has no event {variant} in pallet {pallet}");
    let pallet = metadata.pallet_by_event_index(pallet).ok_or_else(unknown)?;
    let event = pallet.event_variant_by_index(variant).ok_or_else(unknown)?;

    let start = *input;
    skip_fields(metadata.types(), &event.fields, input)?;
    let fields = &start[..start.len() - input.len()];
    let topics = length(input)?;
    advance(input, topics.saturating_mul(TOPIC_BYTES))?;

    let transaction = match phase {
        Phase::ApplyExtrinsic(index) => Some(index),
        _ => None,
    };
    Ok(Record { transaction, pallet: pallet.name(), name: &event.name, fields })
}

/// Moves `input` past one value of type `id`.
pub(super) fn skip(types: &PortableRegistry, id: u32, input: &mut &[u8]) -> Result<()> {
    match definition(types, id)? {
        TypeDef::Composite(composite) => skip_fields(types, &composite.fields, input),
        TypeDef::Array(array) => skip_many(types, array.type_param.id, array.len as usize, input),
        TypeDef::Sequence(items) => skip_many(types, items.type_param.id, length(input)?, input),
        _ => Ok(decode_with_visitor(input, id, types, IgnoreVisitor::new())?),
    }
}

fn skip_fields(
    types: &PortableRegistry,
    fields: &[Field<PortableForm>],
    input: &mut &[u8],
) -> Result<()> {
    fields.iter().try_for_each(|field| skip(types, field.ty.id, input))
}

fn skip_many(types: &PortableRegistry, id: u32, count: usize, input: &mut &[u8]) -> Result<()> {
    match definition(types, id)? {
        TypeDef::Primitive(TypeDefPrimitive::U8) => advance(input, count),
        _ => (0..count).try_for_each(|_| skip(types, id, input)),
    }
}

fn definition(types: &PortableRegistry, id: u32) -> Result<&TypeDef<PortableForm>> {
    Ok(&types.resolve(id).ok_or_else(|| format!("the metadata has no type {id}"))?.type_def)
}

fn length(input: &mut &[u8]) -> Result<usize> {
    Ok(Compact::<u32>::decode(input)?.0 as usize)
}

fn advance(input: &mut &[u8], bytes: usize) -> Result<()> {
    *input = input.get(bytes..).ok_or("the bytes end in the middle of a value")?;
    Ok(())
}
