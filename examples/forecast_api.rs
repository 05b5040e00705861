//! A REST API to sell, with an OpenAPI document and a key. It knows nothing of Toolbooth.
//!
//! Usage: cargo run --example forecast_api -- 127.0.0.1:3000

use axum::{
    Json, Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const KEY: &str = "open-sesame";
const SKIES: [(&str, &str); 2] = [("Oslo", "clear"), ("Bergen", "rain")];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = TcpListener::bind(address).await?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Serving at {url}");

    let routes = Router::new()
        .route("/openapi.json", get(Json(document(&url))))
        .route("/forecasts/{city}", get(forecast));
    Ok(axum::serve(listener, routes).await?)
}

async fn forecast(Path(city): Path<String>, headers: HeaderMap) -> Result<Json<Value>, StatusCode> {
    if headers.get("x-api-key").is_none_or(|key| key != KEY) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let (city, sky) = SKIES.iter().find(|(name, _)| *name == city).ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(json!({ "city": city, "sky": sky })))
}

fn document(url: &str) -> Value {
    let city =
        json!({ "name": "city", "in": "path", "required": true, "schema": { "type": "string" } });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Forecasts", "version": "1.0.0", "description": "Weather forecasts" },
        "servers": [{ "url": url }],
        "security": [{ "key": [] }],
        "components": {
            "securitySchemes": { "key": { "type": "apiKey", "in": "header", "name": "X-API-Key" } },
        },
        "paths": {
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
