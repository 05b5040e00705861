//! An event, and the listing in it, which any registrant chooses.
#![no_main]

use parity_scale_codec::{DecodeAll, Encode};
use toolbooth_protocol::{Change, Event, Listing, ToolDefinition};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // The bytes serve as a bare definition too, since few mutations keep its length right.
    check(&Listing { name: "tool".into(), definition: data.into(), manifest: None });

    let Ok(event) = Event::decode_all(&mut &*data) else { return };
    assert_eq!(event.encode(), data, "an event has one encoding");
    match event {
        Event::Registered { registration, .. } => check(&registration.listing),
        Event::Updated { change: Change { listing: Some(listing), .. }, .. } => check(&listing),
        _ => {}
    }
});

fn check(listing: &Listing) {
    let Ok(record) = ToolDefinition::from_listing(listing) else { return };
    assert_eq!(record.name, listing.name);
    let claims = (record.owner, record.operator, record.creator_wallet, record.revision);
    assert_eq!(claims, (None, None, None, None), "a definition claims nothing that is the chain's");
    assert!(record.price_per_call.is_zero() && record.functions.is_empty());

    // With its defaults written out, it may be over the size limit.
    let Ok(written) = record.to_listing(None) else { return };
    let again = ToolDefinition::from_listing(&written).expect("what is written can be read");
    assert_eq!(again.to_listing(None), Ok(written));
}
