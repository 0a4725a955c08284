//! What `run` and `demo` have around their work: HTTP, and signals.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::job::plan::Plan;
use crate::observe::http::{self, Bursts, Site};
use crate::observe::{self, Shared};

/// How long work that was told to stop may wait for the broker. An open transaction is safe to abandon.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Service {
    pub shared: Arc<Shared>,
    tokio: Runtime,
    metrics: PrometheusHandle,
    signals: [Signal; 2],
}

impl Service {
    /// From here on a signal waits for [`Self::run`].
    pub fn new(plan: &Plan) -> anyhow::Result<Self> {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _context = tokio.enter();
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let metrics = observe::install()?;
        Ok(Self { shared: Shared::new(plan), tokio, metrics, signals })
    }

    /// Returns the address, which has the port that the system chose if it was 0.
    pub fn serve(&self, listener: TcpListener, bursts: Option<Arc<dyn Bursts>>) -> anyhow::Result<SocketAddr> {
        let (_context, address) = (self.tokio.enter(), listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let site = Site { shared: Arc::clone(&self.shared), metrics: self.metrics.clone(), bursts };
        tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, http::router(site)).into_future());
        Ok(address)
    }

    /// A signal calls `on_signal` and stops `work`. `None` if it then takes too long.
    pub fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Arc<Shared>) -> T + Send + 'static,
        on_signal: impl FnOnce(),
    ) -> anyhow::Result<Option<T>> {
        let Self { shared, tokio, metrics, signals: [mut terminate, mut interrupt] } = self;
        tokio.spawn(async move {
            loop {
                // A histogram keeps every sample until this or a scrape folds them.
                tokio::time::sleep(Duration::from_secs(5)).await;
                metrics.run_upkeep();
            }
        });
        let mut running = tokio.spawn_blocking({
            let shared = Arc::clone(&shared);
            move || work(&shared)
        });
        let result = tokio.block_on(async {
            tokio::select! {
                result = &mut running => return Some(result),
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            on_signal();
            shared.stop();
            tokio::time::timeout(STOP_TIMEOUT, running).await.ok()
        });
        tokio.shutdown_background();
        result.transpose().context("the work did not finish")
    }
}
