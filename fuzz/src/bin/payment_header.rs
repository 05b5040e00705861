//! The x402 headers: a payment as a gateway reads it, and a settlement as an agent does.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the files taken in hold more than their decoders")]

#[rustfmt::skip]
#[path = "../../../invocation/transport/src"]
mod transport {
    pub mod output;
    pub mod problem;
    pub mod x402;
}

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use toolbooth_protocol::{Address, Amount, Hash, Revision, ToolId};

use self::transport::{
    output::Output,
    problem::{Code, Problem},
    x402::{Proof, Settlement, Terms, from_header, to_header},
};

const GENESIS: Hash = Hash([0; 32]);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(data);
    // Mutations of JSON get further than those of its base64.
    check(BASE64_STANDARD.encode(data).as_bytes());
});

fn read(header: &[u8], genesis: Hash) -> Result<Proof, Problem> {
    Proof::from_payment(&from_header::<Value>(header)?, genesis)
}

fn check(header: &[u8]) {
    if let Ok(settlement) = from_header::<Settlement>(header) {
        let written = serde_json::to_vec(&settlement).unwrap();
        assert_eq!(serde_json::from_slice(&written).ok(), Some(settlement));
    }
    let proof = match read(header, GENESIS) {
        Ok(proof) => proof,
        Err(problem) => return assert_eq!(problem.code, Code::InvalidPayment),
    };
    assert!(read(header, Hash([1; 32])).is_err(), "a payment is for one chain");
    if let Proof::Channel { voucher, secret } = &proof {
        assert_eq!(voucher.voucher.memo, secret.memo());
    }
    let terms = Terms::new(GENESIS, Address::ZERO, ToolId([0; 16]), Revision::FIRST, Amount(1));
    assert_eq!(read(to_header(&terms.payment(&proof)).as_bytes(), GENESIS).ok(), Some(proof));
}
