//! The estimate from a direct run's audit log, beside what the proxy saves on the same run.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use testbed::estimate::{estimate_for, without_bodies};

use crate::side::Side;

/// What three runs of one operator had come to, each after as many passes.
pub struct Runs {
    passes: usize,
    user: String,
    direct_log: Vec<String>,
    /// On default flags and with the preset and stretched Leases, net of the proxy's own requests.
    saved: [f64; 2],
}

impl Runs {
    /// The sides are direct, proxied and quiet. They start in turn, so each gets there in its own time.
    pub async fn after(more_passes: usize, sides: &[Side]) -> Self {
        let passes = sides.iter().map(Side::passes).max().unwrap() + more_passes;
        let reach = async |side: &Side| {
            while side.passes() < passes {
                side.assert_running();
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let saved = async |side: &Side| {
            reach(side).await;
            let metrics = side.proxy.as_ref().unwrap().metrics().await;
            metrics.saved() as f64 - metrics.sum("kube_hush_own_requests_total", &[])
        };
        let t = &sides[0].t;
        let log = async {
            reach(&sides[0]).await;
            t.plane.audit.lines_with(&format!("\"{}\"", t.user.name))
        };
        let (direct_log, saved) = tokio::join!(log, join_all(sides[1..].iter().map(saved)));
        Self {
            passes,
            user: t.user.name.clone(),
            direct_log,
            saved: [saved[0], saved[1]],
        }
    }

    pub async fn assert_foretold(&self, name: &str) {
        let full = estimate_for(&self.user, &self.direct_log).await;
        let bare = estimate_for(&self.user, &without_bodies(&self.direct_log)).await;
        // The runs are apart by less than a pass.
        let pass = full["requests"].as_f64().unwrap() / self.passes as f64;
        let mut misses = Vec::new();
        for (preset, real) in ["default", "stretched"].into_iter().zip(self.saved) {
            let range =
                |of: &Value| ["low", "high"].map(|end| of["saved"][preset][end].as_f64().unwrap());
            // The low end leaves out what needs a right to watch that the log does not show.
            let shows_all_rights = full["assumed_rights"] == json!([]);
            let (full, [low, high]) = (range(&full), range(&bare));
            let line = format!(
                "{name}, {preset}: {real} saved, {full:?} estimated, {low} to {high} without bodies"
            );
            println!("{line}");
            let is_near = |end: f64| (end / real - 1.0).abs() <= 0.1;
            let is_close = is_near(full[1]) && (is_near(full[0]) || !shows_all_rights);
            // Leaving out the bodies cannot raise the high end, which may be up to a tenth short.
            let is_in_range = low - pass <= real && real.min(full[1]) <= high + pass;
            if !is_close || !is_in_range {
                misses.push(line);
            }
        }
        assert!(misses.is_empty(), "{misses:#?}");
    }
}
