//! Which addresses a client may connect to.

/// Where a client may connect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Any address.
    #[default]
    Anywhere,
}

/// Starts an HTTP client that connects only within `reach`.
pub fn http_client(_reach: Reach) -> reqwest::ClientBuilder {
    // Fails only when the program has chosen a provider already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
}
