//! Which addresses a client may connect to.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use reqwest::{
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use url::{Host, Url};

use crate::Error;

/// Redirects followed for one request.
pub(crate) const REDIRECTS: usize = 5;

/// The IPv4 blocks that do not lead to the public internet, with their prefix lengths.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// Where a client may connect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Any address. For URLs that the operator chose.
    #[default]
    Anywhere,
    /// The public internet only. For URLs that a stranger chose.
    Public,
}

impl Reach {
    /// Whether a client may connect to `address`.
    pub fn allows(&self, address: IpAddr) -> bool {
        match (self, address) {
            (Self::Anywhere, _) => true,
            (Self::Public, IpAddr::V4(address)) => is_public_v4(address),
            (Self::Public, IpAddr::V6(address)) => is_public_v6(address),
        }
    }

    /// Checks what can be told from `url` alone. Call it before each first request: a client checks
    /// names and redirects by itself, but never resolves a literal address.
    pub fn check(&self, url: &Url) -> Result<(), Error> {
        let allowed = match url.host().filter(|_| matches!(url.scheme(), "http" | "https")) {
            None => return Err(Error::Invalid("expected an http:// or https:// URL".into())),
            Some(Host::Ipv4(address)) => self.allows(address.into()),
            Some(Host::Ipv6(address)) => self.allows(address.into()),
            Some(Host::Domain(_)) => true,
        };
        if allowed { Ok(()) } else { Err(Error::PrivateAddress) }
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let within = |(block, prefix): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(*block)).leading_zeros() >= *prefix
    };
    !SPECIAL_V4.iter().any(within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4(carried(high, low)),
        // Protocol assignments (Teredo among them), and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// Whether strangers may be unable to reach `url`: its host has a private address, or none.
pub async fn is_private(url: &Url) -> bool {
    let Some(Host::Domain(name)) = url.host() else { return Reach::Public.check(url).is_err() };
    let is_public = |found: &SocketAddr| Reach::Public.allows(found.ip());
    !resolve(name).await.is_ok_and(|found| found.iter().all(is_public))
}

/// Whether `url` shows by itself that it is private: by its address, or by the form of its name.
pub fn looks_private(url: &Url) -> bool {
    const ENDINGS: [&str; 7] = ["localhost", "local", "internal", "lan", "svc", "corp", "arpa"];
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit_once('.').is_none_or(|(_, it)| ENDINGS.contains(&it))
        }
        _ => Reach::Public.check(url) == Err(Error::PrivateAddress),
    }
}

async fn resolve(name: &str) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.collect())
}

/// Starts an HTTP client that connects only within `reach`, given [`Reach::check`].
pub fn http_client(reach: Reach) -> reqwest::ClientBuilder {
    // Fails only when the program has chosen a provider already.
    #[expect(deprecated, reason = "jsonrpsee and sqlx need ring, and panic beside a second one")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().referer(false);
    if reach == Reach::Anywhere {
        return builder;
    }
    let redirects = redirect::Policy::custom(move |attempt| match reach.check(attempt.url()) {
        Err(error) => attempt.error(error),
        Ok(()) if attempt.previous().len() > REDIRECTS => attempt.stop(),
        Ok(()) => attempt.follow(),
    });
    // A proxy would resolve the name itself, out of the guard's sight.
    builder.no_proxy().dns_resolver(PublicResolver).redirect(redirects)
}

/// The client connects to what this returns, so a name cannot change its address after the check.
struct PublicResolver;

impl Resolve for PublicResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let mut found = resolve(name.as_str()).await?;
            found.retain(|found| Reach::Public.allows(found.ip()));
            if found.is_empty() {
                return Err(Error::PrivateAddress.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}
