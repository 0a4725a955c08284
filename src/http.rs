//! Probes and metrics. Every route only reads.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusHandle;

use crate::runtime::Shared;

pub fn router(shared: Arc<Shared>, metrics: PrometheusHandle) -> Router {
    let ready = move || async move {
        match shared.status.trouble() {
            None => (StatusCode::OK, "ready\n".into()),
            Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {cause}\n")),
        }
    };
    let metrics = move || async move { ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render()) };
    Router::new()
        .route("/", get("dslash\n\n/metrics\n/healthz\n/readyz\n"))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}
