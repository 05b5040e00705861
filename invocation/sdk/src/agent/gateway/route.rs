//! How a gateway is reached, and whether strangers on the way could read what it is sent.

use std::{
    collections::HashSet,
    io,
    net::{IpAddr, SocketAddr},
    sync::OnceLock,
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use toolbooth_transport::{Error as TransportError, Reach, http_client, looks_private};
use url::{Host, Url};

use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Encrypted,
    /// Plain HTTP within this machine or its private network.
    Local,
    /// Plain HTTP over the internet, which gets no secret.
    Exposed,
}

#[derive(Default)]
pub(crate) struct Routes {
    /// For public addresses, for any, and for local ones. Each is made when first needed.
    clients: [OnceLock<Client>; 3],
    local_names: Mutex<HashSet<String>>,
}

impl Route {
    /// The route, unless that depends on where the host's name leads.
    pub(crate) fn by_form(url: &Url, reach: Reach) -> Option<Self> {
        let is_local = match url.host() {
            _ if url.scheme() == "https" => return Some(Self::Encrypted),
            _ if reach == Reach::Public => false,
            Some(Host::Ipv4(address)) => is_local(address.into()),
            Some(Host::Ipv6(address)) => is_local(address.into()),
            _ => return None,
        };
        Some(if is_local { Self::Local } else { Self::Exposed })
    }
}

impl Routes {
    pub(crate) async fn find(&self, url: &Url, reach: Reach) -> Route {
        if let Some(route) = Route::by_form(url, reach) {
            return route;
        }
        let name = url.host_str().unwrap_or_default();
        if looks_private(url) || self.local_names.lock().contains(name) {
            return Route::Local;
        }
        if resolve_local(name).await.is_err() {
            return Route::Exposed;
        }
        self.local_names.lock().insert(name.into());
        Route::Local
    }

    pub(crate) fn client(&self, route: Route, reach: Reach) -> Result<&Client> {
        let is_local = route == Route::Local;
        let cell = &self.clients[usize::from(reach != Reach::Public) + usize::from(is_local)];
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        // A redirect would carry the payment and the API key to wherever it leads.
        let mut builder = http_client(reach).redirect(redirect::Policy::none());
        if is_local {
            // A proxy may be anywhere, and a name may come to lead elsewhere.
            builder = builder.no_proxy().dns_resolver(LocalResolver);
        }
        let client =
            builder.connect_timeout(CONNECT_TIMEOUT).build().map_err(TransportError::from)?;
        Ok(cell.get_or_init(|| client))
    }
}

/// The refusal to send a secret to `url`, whose route is exposed.
pub(crate) fn refusal(url: &Url, reach: Reach) -> Error {
    match reach == Reach::Public && looks_private(url) {
        true => Error::PrivateAddress,
        false => Error::InsecureGateway(url.origin().ascii_serialization()),
    }
}

/// Loopback, private and link-local addresses, and the shared ones that VPNs hand out.
fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => {
            let is_shared = matches!(it.octets(), [100, 64..128, ..]);
            it.is_loopback()
                || it.is_unspecified()
                || it.is_private()
                || it.is_link_local()
                || is_shared
        }
        IpAddr::V6(it) => {
            it.is_loopback()
                || it.is_unspecified()
                || it.is_unique_local()
                || it.is_unicast_link_local()
        }
    }
}

async fn resolve_local(name: &str) -> io::Result<Vec<SocketAddr>> {
    let found = tokio::net::lookup_host((name, 0)).await?;
    let local = Vec::from_iter(found.filter(|it| is_local(it.ip())));
    if local.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(local) }
}

struct LocalResolver;

impl Resolve for LocalResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(
            async move { Ok(Box::new(resolve_local(name.as_str()).await?.into_iter()) as Addrs) },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::{Route::*, *};

    #[test]
    fn plain_http_carries_secrets_only_to_a_local_address() {
        let cases = [
            ("https://gateway.example", Some(Encrypted), Encrypted),
            ("HTTP://gateway.example", None, Exposed),
            ("http://127.0.0.1:8402", Some(Local), Exposed),
            ("http://[::ffff:10.1.2.3]", Some(Local), Exposed),
            ("http://100.100.1.1", Some(Local), Exposed),
            ("http://[fd00::1]", Some(Local), Exposed),
            ("http://100.128.1.1", Some(Exposed), Exposed),
            ("http://192.0.2.1:443", Some(Exposed), Exposed),
            ("http://127.0.0.1@192.0.2.1", Some(Exposed), Exposed),
            ("http://[2001:db8::1]", Some(Exposed), Exposed),
        ];
        for (url, anywhere, public) in cases {
            let url = url.parse().unwrap();
            let found = [Reach::Anywhere, Reach::Public].map(|reach| Route::by_form(&url, reach));
            assert_eq!(found, [anywhere, Some(public)], "{url}");
        }
    }
}
