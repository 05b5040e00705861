//! The style sheets, the scripts and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{Router, extract::RawQuery, http::header, routing::get};
use toolbooth_protocol::Hash;

use crate::serve::App;

const STYLES: &str = concat!(
    include_str!("../../../assets/base.css"),
    include_str!("../../../assets/parts.css"),
    include_str!("../../../assets/pages.css"),
);

/// The library that merges a fresh page into the open one, under its licence.
const IDIOMORPH: &str = concat!(
    "/*! Idiomorph\n\n",
    include_str!("../../../assets/idiomorph/LICENSE"),
    "*/\n",
    include_str!("../../../assets/idiomorph/idiomorph.min.js"),
);

/// Each one's path, type and content.
const ASSETS: [(&str, &str, &str); 4] = [
    ("/assets/explorer.css", "text/css; charset=utf-8", STYLES),
    (
        "/assets/explorer.js",
        "text/javascript; charset=utf-8",
        include_str!("../../../assets/explorer.js"),
    ),
    ("/assets/idiomorph.js", "text/javascript; charset=utf-8", IDIOMORPH),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../../assets/icon.svg")),
];

/// The query string with which pages ask for an asset. It changes whenever one of them does.
pub(super) fn version() -> &'static str {
    static DIGEST: LazyLock<String> =
        LazyLock::new(|| Hash::keccak(ASSETS.map(|(.., content)| content).concat()).to_string());
    &DIGEST[2..14]
}

pub(super) fn routes() -> Router<App> {
    ASSETS.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let serve = move |RawQuery(asked): RawQuery| async move {
            // During an upgrade, a replica may be asked for another release's.
            let ours = asked.as_deref() == Some(version());
            let cache = if ours { "public, max-age=31536000, immutable" } else { "no-cache" };
            ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, cache)], content)
        };
        router.route(path, get(serve))
    })
}
