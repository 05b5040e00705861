//! The gateway's Prometheus metrics.

use std::{collections::HashMap, time::Duration};

use metrics::{Histogram, counter, gauge, histogram, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use parking_lot::Mutex;
use toolbooth_protocol::{Amount, ToolId};

const SECONDS_BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 600.0];

/// Has a recorder of its own, so that it can share a process with other services.
pub(crate) struct Telemetry {
    recorder: PrometheusRecorder,
    /// Looking one up in the recorder takes writing out its labels.
    calls: Mutex<HashMap<(ToolId, &'static str), Histogram>>,
}

impl Telemetry {
    pub(crate) fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&SECONDS_BUCKETS);
        let recorder = builder.expect("there are buckets").build_recorder();
        Self { recorder, calls: Mutex::default() }
    }

    /// `tool` is one that is served and `outcome` is no caller's text, so the labels are few.
    pub(crate) fn called(&self, tool: ToolId, outcome: &'static str, took: Duration) {
        let register = || histogram!("toolbooth_gateway_call_seconds", "tool" => tool.to_string(), "outcome" => outcome);
        let register = || with_local_recorder(&self.recorder, register);
        self.calls.lock().entry((tool, outcome)).or_insert_with(register).record(took);
    }

    pub(crate) fn dropped_log_line(&self) {
        with_local_recorder(&self.recorder, || {
            counter!("toolbooth_gateway_log_lines_dropped_total").increment(1)
        });
    }

    /// The text for a scrape, with these gauges.
    pub(crate) fn render(&self, gauges: &[(&'static str, f64)]) -> String {
        with_local_recorder(&self.recorder, || {
            gauges.iter().for_each(|(name, value)| gauge!(*name).set(*value))
        });
        self.recorder.handle().render()
    }

    /// Folds samples into their buckets. Without it they pile up until the next scrape.
    pub(crate) fn tidy(&self) {
        self.recorder.handle().run_upkeep();
    }
}

/// Near enough for a graph. Money is counted in the ledger.
pub(crate) fn tokens(amount: Amount) -> f64 {
    amount.0 as f64 / Amount::TOKEN.0 as f64
}
