//! Amounts, addresses and ids, as people type them.
#![no_main]

use std::{fmt::Debug, str::FromStr};

use toolbooth_protocol::{Account, Address, Amount, ChannelId, Hash, Signature, ToolId};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(amount) = Amount::from_tokens(text) {
        assert_eq!(Amount::from_tokens(&amount.tokens()).ok(), Some(amount));
        // Floating point is an independent reader, good to 15 digits.
        let rough = text.trim().parse::<f64>().unwrap() * 1e18;
        assert!((rough - amount.0 as f64).abs() <= rough * 1e-14, "{text} is not {amount}");

        let split = amount.split();
        assert_eq!(split.treasury.checked_add(split.creator), Ok(amount));
    }
    round_trip::<Amount>(text);
    round_trip::<Account>(text);
    round_trip::<Address>(text);
    round_trip::<ChannelId>(text);
    round_trip::<Hash>(text);
    round_trip::<Signature>(text);
    round_trip::<ToolId>(text);
});

fn round_trip<T: FromStr + ToString + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}
