//! The browser wallet's files, which `indexer/wallet` builds, and the page that signs a registration.

use std::sync::LazyLock;

use askama::Template;
use axum::{
    Router,
    extract::{Path, State},
    http::{StatusCode, header},
    routing::get,
};
use toolbooth_protocol::Hash;

use super::{Reply, assets, render, show, site::Site};
use crate::{query::Queries, serve::App};

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each one's name, type and content.
const FILES: [(&str, &str, &str); 5] = [
    ("main.js", SCRIPT, include_str!("../../../wallet/bundle/main.js")),
    ("chunk.js", SCRIPT, include_str!("../../../wallet/bundle/chunk.js")),
    ("chain.js", SCRIPT, include_str!("../../../wallet/bundle/chain.js")),
    ("wallet.css", "text/css; charset=utf-8", include_str!("../../../wallet/bundle/wallet.css")),
    (
        "licenses.txt",
        "text/plain; charset=utf-8",
        include_str!("../../../wallet/bundle/licenses.txt"),
    ),
];

/// The folder in which pages ask for the files. The scripts name each other relative to it.
pub(super) fn version() -> &'static str {
    static DIGEST: LazyLock<String> =
        LazyLock::new(|| Hash::keccak(FILES.map(|(.., content)| content).concat()).to_string());
    &DIGEST[2..14]
}

pub(super) fn routes() -> Router<App> {
    let router = Router::new().route("/register", get(register));
    FILES.into_iter().fold(router, |router, (name, kind, content)| {
        let serve = move |Path(asked): Path<String>| async move {
            // During an upgrade, a replica may be asked for another release's.
            let ours = asked == version();
            let cache = if ours { "public, max-age=31536000, immutable" } else { "no-cache" };
            ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, cache)], content)
        };
        router.route(&format!("/assets/wallet/{{version}}/{name}"), get(serve))
    })
}

#[derive(Template)]
#[template(path = "wallet_register.html")]
struct RegisterPage {
    site: Site,
}

/// The registration is in the link's fragment, which only the page's script sees.
async fn register(State(queries): State<Queries>) -> Reply {
    Ok(render(StatusCode::OK, &RegisterPage { site: Site::load(&queries).await? }))
}
