//! `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;

use anyhow::anyhow;
use axum::{Router, routing::get};
use http::{StatusCode, header};
use tokio::net::TcpListener;

use super::exposition::CONTENT_TYPE;

pub async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let bound = match address.strip_prefix(':') {
        // An IPv6 socket takes IPv4 too, where there is IPv6 at all.
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Ok(listener) => Ok(listener),
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
        },
        None => TcpListener::bind(address).await,
    };
    let listener = bound.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}. Pass another --listen, as HOST:PORT or :PORT")
    })?;
    tracing::debug!(address = %listener.local_addr()?, "listening");
    Ok(listener)
}

pub async fn serve(
    listener: TcpListener,
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> Infallible {
    let ready = move || async move {
        if is_ready() {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "the caches are not synced yet\n")
        }
    };
    let routes = Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/metrics", get(move || async move { ([(header::CONTENT_TYPE, CONTENT_TYPE)], metrics()) }));
    // It handles its errors itself, and does not return.
    let _ = axum::serve(listener, routes).await;
    std::future::pending().await
}
