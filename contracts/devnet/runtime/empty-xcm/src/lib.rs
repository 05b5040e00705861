//! Takes the place of `staging-xcm`, which is GPL-3.0-only. `pallet-assets-precompiles` lists that
//! crate as a dependency, but uses none of it.

#![no_std]
