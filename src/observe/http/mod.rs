//! The dashboard, `/status`, probes and metrics. Every route only reads, but the demo's `/burst`.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use metrics_exporter_prometheus::PrometheusHandle;
use serde::Serialize;

use super::Shared;
use super::board::{Health, RowsRequest, Snapshot};
use super::progress::ProgressReport;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4";

/// Route, media type and text.
const FILES: [(&str, &str, &str); 13] = [
    ("/", "text/html; charset=utf-8", include_str!("dashboard/index.html")),
    ("/dashboard/icon.svg", "image/svg+xml", include_str!("dashboard/icon.svg")),
    ("/dashboard/style.css", "text/css; charset=utf-8", include_str!("dashboard/style.css")),
    ("/dashboard/chart.js", SCRIPT, include_str!("dashboard/chart.js")),
    ("/dashboard/dom.js", SCRIPT, include_str!("dashboard/dom.js")),
    ("/dashboard/estimates.js", SCRIPT, include_str!("dashboard/estimates.js")),
    ("/dashboard/figures.js", SCRIPT, include_str!("dashboard/figures.js")),
    ("/dashboard/format.js", SCRIPT, include_str!("dashboard/format.js")),
    ("/dashboard/load.js", SCRIPT, include_str!("dashboard/load.js")),
    ("/dashboard/main.js", SCRIPT, include_str!("dashboard/main.js")),
    ("/dashboard/overview.js", SCRIPT, include_str!("dashboard/overview.js")),
    ("/dashboard/query.js", SCRIPT, include_str!("dashboard/query.js")),
    ("/dashboard/records.js", SCRIPT, include_str!("dashboard/records.js")),
];

/// The page shows keys that any producer can choose. Were one ever taken for markup, it could still run and load
/// nothing.
const HEADERS: [(header::HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'self'; base-uri 'none'; require-trusted-types-for 'script'"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The demo's load.
pub trait Bursts: Send + Sync {
    fn is_ready(&self) -> bool;
    /// Returns whether it was ready.
    fn send(&self) -> bool;
}

#[derive(Clone)]
pub struct Site {
    pub shared: Arc<Shared>,
    pub metrics: PrometheusHandle,
    pub bursts: Option<Arc<dyn Bursts>>,
}

#[derive(Serialize)]
struct Status {
    ready: bool,
    trouble: Option<String>,
    health: Health,
    /// Null outside the demo.
    can_burst: Option<bool>,
    #[serde(flatten)]
    progress: ProgressReport,
    #[serde(flatten)]
    snapshot: Snapshot,
}

pub fn router(site: Site) -> Router {
    let add =
        |router: Router<Site>, (route, kind, text)| router.route(route, get(([(header::CONTENT_TYPE, kind)], text)));
    let router = FILES.into_iter().fold(Router::new(), add);
    let router = if site.bursts.is_some() { router.route("/burst", post(burst)) } else { router };
    router
        .route("/status", get(status))
        .route("/rows", get(rows))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/metrics/results", get(results))
        .layer(axum::middleware::map_response(async |mut response: Response| {
            response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
            response
        }))
        .with_state(site)
}

async fn status(State(site): State<Site>) -> impl IntoResponse {
    let (trouble, can_burst) = (site.shared.status.worst(), site.bursts.map(|bursts| bursts.is_ready()));
    let (progress, snapshot) = (site.shared.telemetry.progress_report(), site.shared.telemetry.snapshot());
    let health = Health::of(trouble.as_ref(), progress.long_wait(), &snapshot);
    json(&Status { ready: trouble.is_none(), trouble: trouble.map(|it| it.1), health, can_burst, progress, snapshot })
}

async fn rows(State(site): State<Site>, Query(request): Query<RowsRequest>) -> Response {
    match site.shared.telemetry.rows(&request) {
        Some(page) => json(&page),
        None => (StatusCode::NOT_FOUND, "the job shows no windows of such a query\n").into_response(),
    }
}

fn json(value: &impl Serialize) -> Response {
    let json = serde_json::to_string(value).expect("plain data can be written to memory");
    ([(header::CONTENT_TYPE, "application/json")], json + "\n").into_response()
}

async fn ready(State(site): State<Site>) -> impl IntoResponse {
    match site.shared.status.trouble() {
        None => (StatusCode::OK, "ready\n".into()),
        Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {cause}\n")),
    }
}

async fn metrics(State(site): State<Site>) -> impl IntoResponse {
    site.shared.telemetry.set_ready(site.shared.status.trouble().is_none());
    site.shared.telemetry.refresh();
    ([(header::CONTENT_TYPE, METRICS)], site.metrics.render())
}

async fn results(State(site): State<Site>) -> Response {
    match site.shared.telemetry.results().as_ref() {
        Some(results) => ([(header::CONTENT_TYPE, METRICS)], results.render()).into_response(),
        None => (StatusCode::NOT_FOUND, "set `output.prometheus = true` in the job file\n").into_response(),
    }
}

async fn burst(State(site): State<Site>, headers: HeaderMap) -> impl IntoResponse {
    // Any page in the user's browser can post to this address.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
        (StatusCode::FORBIDDEN, "only the dashboard may send a burst\n")
    } else if site.bursts.is_some_and(|bursts| bursts.send()) {
        (StatusCode::ACCEPTED, "sending a burst\n")
    } else {
        (StatusCode::CONFLICT, "a burst is under way, or the load has ended\n")
    }
}
