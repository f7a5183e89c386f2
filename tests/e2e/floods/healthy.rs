//! Operators that write much, and must not be slowed.

use super::*;

const COALESCE: Option<&[&str]> = Some(&["--coalesce=widgets=30s"]);

impl Run {
    async fn assert_not_slowed(&self, shape: &str) {
        let [passes, conflicts] = ["reconciled", "conflict"].map(|word| self.printed(word));
        println!(
            "{shape}, proxied {}: {passes} passes, {conflicts} conflicts",
            self.proxy.is_some()
        );
        if self.proxy.is_some() {
            let report = self.report().await;
            assert_eq!(report["floods"], json!([]));
            assert_eq!(
                report["calmed"],
                json!({"held_events": 0, "delayed_requests": 0})
            );
            assert_eq!(report["coalesced_events"], 0);
        } else {
            assert_eq!(self.estimated_floods().await, [json!([]), json!([])]);
        }
    }
}

#[tokio::test]
async fn a_state_machine_is_not_slowed_however_often_it_starts() {
    for flags in [DIRECT, CALM] {
        let run = Run::start("steps", 1, json!({}), flags).await;
        for value in 0..30 {
            let generation = run.edit("w-0", value).await;
            run.until_status("w-0", json!({"step": 6, "observedGeneration": generation}))
                .await;
        }
        run.assert_not_slowed("steps").await;
    }
    // One held echo would take a whole window, which is longer than the wait.
    let run = Run::start("steps", 1, json!({}), Some(&["--coalesce=widgets=1h"])).await;
    run.until_status("w-0", json!({"step": 6, "observedGeneration": 1}))
        .await;
}

#[tokio::test]
async fn a_rollout_is_not_slowed() {
    for flags in [DIRECT, CALM] {
        let run = Run::start("rollout", 1, json!({}), flags).await;
        run.until_status("w-0", json!({"replicas": 0})).await;
        let path = run.t.path("apps/v1", "deployments", "w-0/status");
        for replicas in 1..=150 {
            let patch = Call::merge_patch(&path, &json!({"status": {"replicas": replicas}}));
            run.t
                .admin
                .send(&patch.query("fieldManager=controller"))
                .await
                .ok();
            sleep(Duration::from_millis(20)).await;
        }
        run.until_status("w-0", json!({"replicas": 150})).await;
        run.assert_not_slowed("rollout").await;
    }
}

#[tokio::test]
async fn eight_patches_a_pass_from_the_cache_are_not_slowed() {
    for flags in [DIRECT, CALM, COALESCE] {
        let run = Run::start("patches", 3, json!({}), flags).await;
        sleep(Duration::from_secs(15)).await;
        assert_eq!(run.printed("failed"), 0);
        run.assert_not_slowed("patches").await;
    }
}

/// It does flood, but holding its events would not help.
#[tokio::test]
async fn a_timer_is_tried_on_one_object_and_then_left_alone() {
    let run = Run::start("timer", 10, json!({}), CALM).await;
    sleep(Duration::from_secs(25)).await;
    assert!(run.rate(5).await >= 9.0);
    println!("timer: {} conflicts", run.printed("conflict"));
    assert!((1..=2).contains(&run.printed("conflict")));
}
