//! The example operator under a burst of edits, with and without `--coalesce`.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::{operator::create_websites, *};
use tokio::time::{Instant, sleep_until};

const EDITS: usize = 100;
const PACE: Duration = Duration::from_millis(40);
const WINDOW: Duration = Duration::from_secs(1);
/// The operator is woken by its Website and by that Website's ConfigMap.
const THINNED: [&str; 2] = ["websites.example.com", "configmaps"];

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
async fn the_operator_reconciles_about_once_a_window_and_ends_in_the_same_state() {
    // A slow machine would itself merge edits, so each waits for the plain operator.
    let plain = Site::start(&[]).await;
    let before = plain.operator.reconciles();
    for number in 1..=EDITS {
        let done = plain.operator.reconciles();
        plain.edit(number).await;
        eventually("the operator to keep up", async || {
            plain.operator.reconciles() > done
        })
        .await;
    }
    let state = plain.final_state().await;
    assert_eq!(state[1]["GREETING"], format!("edit {EDITS}"));
    let without = plain.operator.reconciles() - before;

    let rules = THINNED
        .map(|name| format!("{name}={}ms", WINDOW.as_millis()))
        .join(",");
    let calmed = Site::start(&["--coalesce", &rules]).await;
    let (before, started) = (calmed.operator.reconciles(), Instant::now());
    for number in 1..=EDITS {
        sleep_until(started + PACE * number as u32).await;
        calmed.edit(number).await;
    }
    let during = calmed.operator.reconciles() - before;
    assert_eq!(calmed.final_state().await, state);
    let with = calmed.operator.reconciles() - before;
    let elapsed = started.elapsed();

    println!("{EDITS} edits: {without} reconciles, or {with} in {elapsed:.1?} with {rules}");
    // One edit gets through at once, and one more as each window ends. Each brings the echoes of
    // the operator's writes to both objects.
    let windows = elapsed.div_duration_f64(WINDOW) as usize;
    assert!(
        with <= (1 + THINNED.len()) * (1 + windows),
        "{with} in {elapsed:?}"
    );
    assert!(
        during > 1,
        "the burst outlasts several windows, and none let an edit through"
    );
}
