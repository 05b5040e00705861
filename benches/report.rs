//! Figures, and whether they meet their targets.

use std::{fs, io, path::Path, time::Duration};

pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) fn heading(text: &str) {
    println!("\n{text}");
}

pub(crate) fn figure(label: &str, value: impl std::fmt::Display) {
    println!("  {label:<52} {value}");
}

pub(crate) fn verdict(label: &str, value: f64, unit: &str, target: Target) {
    let (bound, limit, met) = match target {
        Target::AtLeast(limit) => ("at least", limit, value >= limit),
        Target::AtMost(limit) => ("at most", limit, value <= limit),
    };
    let limit = (limit * 1e3).round() / 1e3;
    let outcome = if met { "met" } else { "MISSED" };
    figure(label, format!("{value:.3}{unit}  (target: {bound} {limit}{unit}, {outcome})"));
}

/// The size of all the files under `path`, in millions of bytes.
pub(crate) fn megabytes_in(path: &Path) -> io::Result<f64> {
    match path.is_dir() {
        true => fs::read_dir(path)?.map(|entry| megabytes_in(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len() as f64 / 1e6),
    }
}

/// Repeated timings of one thing.
#[derive(Default)]
pub(crate) struct Timings(Vec<Duration>);

impl Timings {
    pub(crate) fn push(&mut self, time: Duration) {
        self.0.insert(self.0.partition_point(|earlier| *earlier < time), time);
    }

    /// The percentile by nearest rank, in milliseconds.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1].as_secs_f64() * 1e3
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// For a few long runs.
    pub(crate) fn range(&self) -> String {
        let [least, median, most] = [0, 50, 100].map(|percent| self.percentile(percent) / 1e3);
        format!("{median:.2} s ({least:.2} to {most:.2})")
    }

    /// For many short ones.
    pub(crate) fn spread(&self) -> String {
        let [median, p99, most] = [50, 99, 100].map(|percent| self.percentile(percent));
        format!("p50 {median:.2} ms, p99 {p99:.2} ms, max {most:.2} ms")
    }
}
