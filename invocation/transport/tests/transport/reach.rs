//! The address guard: as a pure function, and on a loopback mock.

use serde_json::json;
use toolbooth_protocol::ToolType;
use toolbooth_transport::{Error, Reach, Upstream, http_client, is_private};
use url::Url;

use crate::support::{Recorder, call, options, record};

fn check(host: &str) -> Result<(), Error> {
    let url = Url::parse(&format!("http://{host}/")).unwrap();
    assert_eq!(Reach::Anywhere.check(&url), Ok(()));
    Reach::Public.check(&url)
}

#[test]
fn special_addresses_are_refused_in_every_spelling() {
    let hosts = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 169.254.1.1 172.16.0.1 \
        172.31.255.255 192.0.0.8 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 \
        2130706433 0x7f.1 0177.0.0.1 127.1 [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] [fe80::1] \
        [fd00::1] [fec0::1] [ff02::1] [64:ff9b::a00:1] [64:ff9b:1::1] \
        [2002:a00:1::] [2001::1] [2001:db8::1]";
    for host in hosts.split_whitespace() {
        assert_eq!(check(host), Err(Error::PrivateAddress), "{host}");
    }
    for scheme in ["file:///tmp/x", "ftp://example.org/"] {
        assert_eq!(
            Reach::Anywhere.check(&scheme.parse().unwrap()).unwrap_err().name(),
            "InvalidUpstream"
        );
    }
}

#[test]
fn their_public_neighbours_are_allowed() {
    let hosts = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
        223.255.255.255 [2600::1] [::ffff:11.0.0.1] [64:ff9b::b00:1] [2002:b00:1::] example.org";
    for host in hosts.split_whitespace() {
        assert_eq!(check(host), Ok(()), "{host}");
    }
}

#[tokio::test]
async fn a_name_is_judged_by_the_address_that_it_has() {
    let server = Recorder::start(|_| "reached").await;
    let by_name = server.url.replace("127.0.0.1", "localhost");
    let public = || options(|options| options.reach = Reach::Public);
    for kind in [ToolType::Api, ToolType::Mcp, ToolType::McpSse] {
        assert_eq!(
            Upstream::new(&record(kind, &server.url), public()).unwrap_err(),
            Error::PrivateAddress
        );
        let tool = Upstream::new(&record(kind, &by_name), public()).unwrap();
        assert_eq!(call(&tool, "call", json!({})).await, Err(Error::PrivateAddress));
    }
    assert!(server.seen().is_empty());
    for url in [&server.url, &by_name] {
        assert!(is_private(&url.parse().unwrap()).await);
    }
}

#[tokio::test]
async fn a_redirect_to_a_private_address_is_refused() {
    let inner = Recorder::start(|_| "reached").await;
    for target in [inner.url.clone(), inner.url.replace("127.0.0.1", "localhost")] {
        // The first request skips `Reach::check`, and so stands for one to a public host.
        let outer = Recorder::start(move |_| axum::response::Redirect::to(&target)).await;
        let sent = http_client(Reach::Public).build().unwrap().get(&outer.url).send().await;
        assert_eq!(Error::from(sent.unwrap_err()), Error::PrivateAddress);
    }
    assert!(inner.seen().is_empty());
}
