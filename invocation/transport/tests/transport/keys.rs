//! Several keys at once, HTTP Basic, and OAuth 2 client credentials.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{Json, http::StatusCode};
use futures::future::join_all;
use serde_json::{Value, json};
use toolbooth_protocol::{ToolDefinition, ToolType};
use toolbooth_transport::{
    Credential, Scheme, Upstream,
    import::{Choices, Imported, OpenApi},
};

use crate::support::{Recorder, call, options, record};

fn with(record: &ToolDefinition, keys: &[(&str, Scheme, &str)]) -> Upstream {
    let credential = |(name, scheme, secret): &(&str, Scheme, &str)| {
        Credential::new(*name, scheme.clone(), (*secret).into())
    };
    Upstream::new(record, options(|it| it.credentials = keys.iter().map(credential).collect()))
        .unwrap()
}

#[tokio::test]
async fn every_key_is_sent_and_none_comes_back() {
    let server =
        Recorder::start(|seen| format!("{} {:?} open sesame", seen.target, seen.headers)).await;
    let keys = [
        ("a", Scheme::Header("x-key".into()), "first-secret"),
        ("b", Scheme::QueryParam("app".into()), "second-secret"),
        ("c", Scheme::Cookie("sid".into()), "third-secret"),
        ("d", Scheme::Basic, "Aladdin:open sesame"),
    ];
    let echo =
        call(&with(&record(ToolType::Api, &server.url), &keys), "call", json!({})).await.unwrap();
    let seen = server.last();
    let headers =
        ["x-key", "cookie", "authorization"].map(|name| seen.headers[name].to_str().unwrap());
    assert_eq!(headers, ["first-secret", "sid=third-secret", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="]);
    assert_eq!(seen.target, "/?app=second-secret");
    assert!(
        ["-secret", "sesame", "QWxh"].iter().all(|part| !echo.text().contains(part)),
        "{echo:?}"
    );
}

/// An issuer of numbered tokens that live for `seconds`, and a service that takes only the last.
/// Raising the count revokes that one.
async fn oauth(
    seconds: u32,
    takes_basic: bool,
) -> (Upstream, Recorder, Recorder, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let (issued, last) = (count.clone(), count.clone());
    let issuer = Recorder::start(move |seen| {
        let is_known = match takes_basic {
            true => seen
                .headers
                .get("authorization")
                .is_some_and(|it| it == "Basic aWQ6Y2xpZW50LXNlY3JldA=="),
            false => seen.body.ends_with("&client_id=id&client_secret=client-secret"),
        };
        is_known
            .then_some(())
            .ok_or((StatusCode::UNAUTHORIZED, Json(json!({ "error": "invalid_client" }))))?;
        let token = format!("access-token-{}", issued.fetch_add(1, SeqCst) + 1);
        Ok::<_, (StatusCode, Json<Value>)>(Json(
            json!({ "access_token": token, "expires_in": seconds }),
        ))
    })
    .await;
    let service = Recorder::start(move |seen| {
        let given = seen.headers["authorization"].to_str().unwrap().to_owned();
        (given == format!("Bearer access-token-{}", last.load(SeqCst)))
            .then_some(given)
            .ok_or(StatusCode::UNAUTHORIZED)
    })
    .await;
    let scheme = Scheme::ClientCredentials {
        token_url: issuer.url.clone(),
        scopes: vec!["read".into(), "write".into()],
    };
    (
        with(&record(ToolType::Api, &service.url), &[("o", scheme, "id:client-secret")]),
        issuer,
        service,
        count,
    )
}

#[tokio::test]
async fn an_access_token_is_shared_scrubbed_and_replaced_when_it_is_revoked() {
    for takes_basic in [true, false] {
        let (tool, issuer, service, count) = oauth(3600, takes_basic).await;
        for output in join_all((0..8).map(|_| call(&tool, "call", json!({})))).await {
            assert_eq!(output.unwrap().text(), "Bearer [redacted]");
        }
        assert!(issuer.last().body.starts_with("grant_type=client_credentials&scope=read+write"));
        assert_eq!(count.fetch_add(1, SeqCst), 1);

        assert_eq!(call(&tool, "call", json!({})).await.unwrap().text(), "Bearer [redacted]");
        assert_eq!((count.load(SeqCst), service.seen().len()), (3, 10));
    }
}

#[tokio::test]
async fn an_expired_token_is_not_sent_and_a_refused_client_is_named() {
    let (tool, issuer, service, count) = oauth(0, true).await;
    for _ in 0..3 {
        call(&tool, "call", json!({})).await.unwrap();
    }
    assert_eq!((count.load(SeqCst), service.seen().len()), (3, 3));

    let scheme = Scheme::ClientCredentials { token_url: issuer.url.clone(), scopes: vec![] };
    let wrong = with(&record(ToolType::Api, &service.url), &[("o", scheme, "id:another-secret")]);
    let error = call(&wrong, "call", json!({})).await.unwrap_err().to_string();
    assert!(error.contains("invalid_client") && service.seen().len() == 3, "{error}");
}

#[tokio::test]
async fn an_operation_gets_its_own_keys_and_says_which_it_lacks() {
    let server = Recorder::start(|_| "").await;
    let header = |name| json!({ "type": "apiKey", "in": "header", "name": name });
    let needing = |name, security| json!({ "operationId": name, "security": [security] });
    let document = json!({
        "openapi": "3.0.3",
        "servers": [{ "url": server.url }],
        "components": { "securitySchemes": { "team": header("X-Team"), "user": header("X-User"), "root": header("X-Root") } },
        "paths": { "/": {
            "get": needing("both", json!({ "team": [], "user": [] })),
            "post": needing("one", json!({ "team": [] })),
            "delete": needing("other", json!({ "root": [] })),
        } },
    });
    let document = OpenApi::parse(&document.to_string(), None).unwrap();
    let keys = document.usual_keys(&Choices::default(), true).unwrap();
    let import =
        |keys| document.import(&Choices { keys, has_all_keys: true, ..Choices::default() });
    assert!(import(&keys[..1]).unwrap_err().to_string().contains("both also needs the key user"));

    let Imported { record, warnings, .. } = import(&keys).unwrap();
    assert_eq!(
        warnings,
        ["other is left out: it needs the key root: give it with --secret-env root=VAR"]
    );
    let tool = with(
        &record,
        &Vec::from_iter(keys.iter().map(|(name, it)| (&**name, it.clone(), "secret"))),
    );
    for (name, expected) in [("both", [true, true]), ("one", [true, false])] {
        call(&tool, name, json!({})).await.unwrap();
        assert_eq!(
            ["x-team", "x-user"].map(|name| server.last().headers.contains_key(name)),
            expected
        );
    }
}

#[tokio::test]
async fn a_token_is_asked_for_its_resource_and_audience() {
    let service = Recorder::start(|_| "").await;
    let issuer = Recorder::start(|seen| {
        let is_known = !seen.body.contains("resource=http") || seen.target == "/any";
        is_known.then_some(Json(json!({ "access_token": "token" }))).ok_or(StatusCode::BAD_REQUEST)
    })
    .await;
    let own = format!("resource={}%2Fv1", service.url.replace(':', "%3A").replace('/', "%2F"));
    for (path, target, expected) in [
        ("/any", None, format!("&{own}")),
        ("/any", Some(("audience", "books")), format!("&audience=books&{own}")),
        ("/any", Some(("resource", "urn:books")), "&resource=urn%3Abooks".into()),
        ("/strict", Some(("audience", "books")), "&audience=books".into()),
    ] {
        let token_url = format!("{}{path}", issuer.url);
        let mut scheme = Scheme::ClientCredentials { token_url, scopes: vec![] };
        assert!(target.is_none_or(|(name, value)| scheme.set_token_target(name, value)));
        let record = record(ToolType::Api, &format!("{}/v1?tenant=a", service.url));
        call(&with(&record, &[("o", scheme, "id:secret")]), "call", json!({})).await.unwrap();
        let asked = issuer.last();
        assert_eq!(
            (&*asked.target, asked.body),
            (path, format!("grant_type=client_credentials{expected}"))
        );
    }
}
