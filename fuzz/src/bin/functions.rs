//! Function uploads: as the JSON that a creator packs, and as the bytes that a reader unpacks.
#![no_main]

use toolbooth_protocol::{Function, Hash, limits, pack_functions, unpack_functions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    assert!(unpack_functions(data, Hash([0; 32])).is_err(), "nothing has that hash");

    let Ok(functions) = serde_json::from_slice::<Vec<Function>>(data) else { return };
    let Ok(Some(packed)) = pack_functions(&functions) else { return };
    assert!(packed.parts.len() <= limits::PARTS);
    let upload = packed.parts.concat();
    let read = unpack_functions(&upload, packed.hash).expect("what is packed can be unpacked");
    assert!(read.iter().map(Function::name).eq(functions.iter().map(Function::name)));
    assert_eq!(pack_functions(&read), Ok(Some(packed.clone())), "one hash means one value");

    // A damaged upload gives an error or, if the damage is in padding, the same functions.
    let mut damaged = upload;
    let at = data.len() % damaged.len();
    damaged[at] ^= 1;
    assert!(unpack_functions(&damaged, packed.hash).ok().is_none_or(|found| found == read));
});
