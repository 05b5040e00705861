//! What an agent can lose.
