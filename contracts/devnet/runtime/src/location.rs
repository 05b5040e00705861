//! How Hub names its token and its assets, in pools and in fees.
//!
//! These types have the names and the encoding of XCM version 5, whose crate is GPL-3.0-only. They
//! have only the variants that name the token or an asset of `pallet-assets`.

use codec::{Decode, DecodeWithMemTracking, Encode, MaxEncodedLen};
use frame_support::traits::PalletInfoAccess;
use scale_info::TypeInfo;
use serde::{Deserialize, Serialize};
use sp_runtime::{Either, traits::Convert};

use crate::Assets;

/// The id for a location that names nothing on this chain.
const NO_ASSET: u32 = u32::MAX;

macro_rules! wire_types {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(Encode, Decode, DecodeWithMemTracking, MaxEncodedLen, TypeInfo)]
        $item
    )*};
}

wire_types! {
    pub struct Location {
        parents: u8,
        interior: Junctions,
    }

    pub enum Junctions {
        #[codec(index = 0)]
        Here,
        #[codec(index = 2)]
        X2([Junction; 2]),
    }

    pub enum Junction {
        #[codec(index = 4)]
        PalletInstance(u8),
        #[codec(index = 5)]
        GeneralIndex(#[codec(compact)] u128),
    }
}

impl Location {
    /// Hub's token is that of its relay chain.
    pub const TOKEN: Self = Self { parents: 1, interior: Junctions::Here };

    pub fn of_asset(id: u32) -> Self {
        let pallet = Junction::PalletInstance(<Assets as PalletInfoAccess>::index() as u8);
        Self { parents: 0, interior: Junctions::X2([pallet, Junction::GeneralIndex(id.into())]) }
    }
}

/// Reads a location as the token, on the left, or as an asset's id.
pub struct TokenOrAsset;

impl Convert<Location, Either<(), u32>> for TokenOrAsset {
    fn convert(location: Location) -> Either<(), u32> {
        let id = match &location.interior {
            _ if location == Location::TOKEN => return Either::Left(()),
            Junctions::X2([_, Junction::GeneralIndex(id)]) => u32::try_from(*id).ok(),
            _ => None,
        };
        Either::Right(id.filter(|id| location == Location::of_asset(*id)).unwrap_or(NO_ASSET))
    }
}
