//! `memcpy` for PolkaVM, which loads a word from any address in one instruction.
//!
//! Each instruction is charged for, and the compiler's own copies short and unaligned runs a byte at
//! a time. Encoding consists of such runs, so that would be a seventh of a payment's weight.

#![allow(unsafe_code, reason = "the compiler calls this by its C name, with raw pointers")]

/// # Safety
///
/// As in C: both ranges of `count` bytes are valid, and they do not overlap.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    // SAFETY: each copy below lies within `0..count`. The last of each kind ends at `count`, and may
    // write some bytes a second time, with the same values.
    unsafe {
        if count >= 8 {
            let (last, mut at) = (count - 8, 0);
            while at < last {
                copy::<u64>(to, from, at);
                at += 8;
            }
            copy::<u64>(to, from, last);
        } else if count >= 4 {
            copy::<u32>(to, from, 0);
            copy::<u32>(to, from, count - 4);
        } else if count > 0 {
            copy::<u8>(to, from, 0);
            copy::<u8>(to, from, count / 2);
            copy::<u8>(to, from, count - 1);
        }
    }
    to
}

#[inline(always)]
unsafe fn copy<T: Copy>(to: *mut u8, from: *const u8, at: usize) {
    // SAFETY: the caller keeps a `T` at `at` within both ranges.
    unsafe { to.add(at).cast::<T>().write_unaligned(from.add(at).cast::<T>().read_unaligned()) }
}
