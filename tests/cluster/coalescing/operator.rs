//! The example operator under a burst of edits, with and without `--coalesce`.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::testbed::{operator::create_websites, *};

const EDITS: usize = 100;
const PACE: Duration = Duration::from_millis(20);
/// The echoes of the last reconcile's own writes, to the ConfigMap and to the status, may still
/// be held when the final state is reached.
const OUTSTANDING: usize = 2;

struct Site {
    t: Fixture,
    operator: Operator,
    _proxy: Proxy,
}

impl Site {
    async fn start(flags: &[&str]) -> Self {
        let t = Fixture::new().await;
        create_websites(&t, 1).await;
        let proxy = t.proxy(flags).await;
        let operator = Operator::start(&proxy.kubeconfig_path(), "1h").await;
        operator.wait_for_passes(1, 1).await;
        Self {
            t,
            operator,
            _proxy: proxy,
        }
    }

    fn path(&self) -> String {
        self.t.path("example.com/v1", "websites", "site-0")
    }

    async fn edit(&self, number: usize) {
        let patch = json!({"spec": {"greeting": format!("edit {number}")}});
        self.t
            .admin
            .send(&Call::merge_patch(&self.path(), &patch))
            .await
            .ok();
    }

    async fn final_state(&self) -> Value {
        let status = eventually_some("the last edit to be reconciled", async || {
            let website = self.t.admin.get(&self.path()).await;
            (website["status"]["observedGeneration"] == EDITS + 1)
                .then(|| website["status"].clone())
        })
        .await;
        json!([
            status,
            self.t.admin.get(&self.t.config_map_path("site-0")).await["data"]
        ])
    }
}

#[tokio::test]
async fn the_operator_reconciles_ten_times_less_and_ends_in_the_same_state() {
    // A slow machine would itself merge edits. So the plain operator may stretch the burst, and
    // the other then gets the same edits at the same times, with a window stretched to match.
    let plain = Site::start(&[]).await;
    let (before, started) = (plain.operator.reconciles(), Instant::now());
    let mut times = Vec::new();
    for number in 1..=EDITS {
        sleep_until(started + PACE * number as u32).await;
        times.push(started.elapsed());
        let goal = (plain.operator.reconciles() + 1).min(before + number - 1);
        plain.edit(number).await;
        let keeps_up = async || plain.operator.reconciles() >= goal;
        eventually("the operator to keep up", keeps_up).await;
    }
    let state = plain.final_state().await;
    assert_eq!(state[1]["GREETING"], format!("edit {EDITS}"));
    let without = plain.operator.reconciles() - before;

    let burst = times[EDITS - 1];
    let window = burst.mul_f64(1.5).as_millis();
    let rules = format!("websites.example.com={window}ms,configmaps={window}ms");
    let calmed = Site::start(&["--coalesce", &rules]).await;
    let (before, started) = (calmed.operator.reconciles(), Instant::now());
    for (time, number) in times.into_iter().zip(1..) {
        sleep_until(started + time).await;
        calmed.edit(number).await;
    }
    assert_eq!(calmed.final_state().await, state);
    let with = calmed.operator.reconciles() - before;

    println!("{EDITS} edits in {burst:.1?}: {without} reconciles, or {with} with {rules}");
    assert!((with + OUTSTANDING) * 10 <= without);
}
