//! A REST API to sell, with an OpenAPI document and two keys. It knows nothing of Toolbooth.
//!
//! Usage: cargo run --example forecast_api -- 127.0.0.1:3000

use axum::{
    Json, Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::{delete, get},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const KEYS: [(&str, &str); 2] = [("x-api-key", "open-sesame"), ("x-app-key", "let-me-in")];
const SKIES: [(&str, &str); 2] = [("Oslo", "clear"), ("Bergen", "rain")];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = TcpListener::bind(address).await?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Serving at {url}");

    let routes = Router::new()
        .route("/openapi.json", get(Json(document(&url))))
        .route("/forecasts", delete(erase))
        .route("/forecasts/{city}", get(forecast));
    Ok(axum::serve(listener, routes).await?)
}

async fn forecast(Path(city): Path<String>, headers: HeaderMap) -> Result<Json<Value>, StatusCode> {
    check_keys(&headers)?;
    let (city, sky) = SKIES.iter().find(|(name, _)| *name == city).ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(json!({ "city": city, "sky": sky })))
}

/// Stands for an operation that no buyer should reach.
async fn erase(headers: HeaderMap) -> Result<StatusCode, StatusCode> {
    check_keys(&headers).map(|()| StatusCode::NO_CONTENT)
}

fn check_keys(headers: &HeaderMap) -> Result<(), StatusCode> {
    let has = |(name, key): &(&str, &str)| headers.get(*name).is_some_and(|given| given == key);
    KEYS.iter().all(has).then_some(()).ok_or(StatusCode::UNAUTHORIZED)
}

fn document(url: &str) -> Value {
    let city =
        json!({ "name": "city", "in": "path", "required": true, "schema": { "type": "string" } });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Forecasts", "version": "1.0.0", "description": "Weather forecasts" },
        "servers": [{ "url": url }],
        "security": [{ "apiKey": [], "appKey": [] }],
        "components": {
            "securitySchemes": {
                "apiKey": { "type": "apiKey", "in": "header", "name": "X-API-Key" },
                "appKey": { "type": "apiKey", "in": "header", "name": "X-App-Key" },
            },
        },
        "paths": {
            "/forecasts": {
                "delete": {
                    "operationId": "erase_forecasts",
                    "summary": "Erases every forecast",
                    "responses": { "204": { "description": "They are gone" } },
                },
            },
            "/forecasts/{city}": {
                "get": {
                    "operationId": "get_forecast",
                    "summary": "Today's forecast for a city",
                    "parameters": [city],
                    "responses": { "200": { "description": "The forecast" } },
                },
            },
        },
    })
}
