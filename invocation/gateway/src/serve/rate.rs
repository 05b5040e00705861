//! The rate limit for each client address.

use std::{
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use axum::http::HeaderMap;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use toolbooth_transport::{Code, Problem};

use crate::config::Config;

const PRUNE_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Limiter {
    clients: DefaultKeyedRateLimiter<IpAddr>,
    per_second: u32,
    behind_proxy: bool,
}

impl Limiter {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            clients: RateLimiter::keyed(Quota::per_second(config.rate_limit)),
            per_second: config.rate_limit.get(),
            behind_proxy: config.behind_proxy,
        }
    }

    pub(super) async fn keep_pruning(&self) {
        loop {
            tokio::time::sleep(PRUNE_EVERY).await;
            self.clients.retain_recent();
            self.clients.shrink_to_fit();
        }
    }

    /// Counts a request, or refuses it.
    pub(super) fn check(&self, peer: IpAddr, headers: &HeaderMap) -> Result<(), Problem> {
        self.clients.check_key(&self.client(peer, headers)).map_err(|_| {
            let detail = format!("the limit is {} requests a second", self.per_second);
            Problem::new(Code::RateLimited, detail)
        })
    }

    fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        // The proxy adds the last address. Those before it are the client's own claim.
        let forwarded = || {
            let last = headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
            last.rsplit(',').next()?.trim().parse().ok()
        };
        match self.behind_proxy.then(forwarded).flatten().unwrap_or(peer).to_canonical() {
            // One subscriber holds a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}
