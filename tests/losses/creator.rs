//! What a creator can lose.
