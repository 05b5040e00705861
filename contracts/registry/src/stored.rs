//! Lets the protocol's types, which know nothing of ink!, live in contract storage.

use core::ops::{Deref, DerefMut};

/// A value that is stored in its SCALE encoding.
#[derive(Debug)]
#[ink::scale_derive(Encode, Decode, TypeInfo)]
pub(crate) struct Stored<T>(pub(crate) T);

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Stored<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[cfg(feature = "std")]
impl<T: ink::scale_info::TypeInfo + 'static> ink::storage::traits::StorageLayout for Stored<T> {
    fn layout(key: &ink::primitives::Key) -> ink::metadata::layout::Layout {
        ink::metadata::layout::LeafLayout::from_key::<T>(key.into()).into()
    }
}
