//! Past a limit, savings fall in proportion.

use testbed::fixture::config_map;
use testbed::{Call, Fixture};

use crate::faults::support::{forwards_for, logged, wait_for_log, wait_for_running};

#[tokio::test]
async fn a_cycle_over_twice_what_fits_is_still_about_half_local() {
    const SIZE: usize = 64 << 10;
    const OBJECTS: usize = 2 * (1 << 20) / SIZE;
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-memory", "1MiB"]).await;
    let value: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(SIZE)
        .collect();
    let pass = async || {
        let before = t.forwarded().len();
        for name in 0..OBJECTS {
            proxy
                .send(&t.apply_config_map(&name.to_string(), &value))
                .await
                .ok();
        }
        OBJECTS - (t.forwarded().len() - before)
    };
    pass().await;
    pass().await;
    proxy.wait_for_watches(1).await;
    pass().await;

    for _ in 0..3 {
        let saved = pass().await;
        // Under half, since the budget also pays for each object's key, proof and index.
        assert!(saved * 100 >= OBJECTS * 45, "{saved} of {OBJECTS}");
    }
    assert!(forwards_for(&proxy, "memory_limit").await >= OBJECTS);
    assert!(
        proxy
            .metrics()
            .await
            .count("kube_hush_ledger_evictions_total", &[])
            >= OBJECTS
    );
    wait_for_log(&proxy, "no room for some objects").await;
    assert_eq!(logged(&proxy, "no room for some objects").len(), 1);
}

#[tokio::test]
async fn one_cluster_wide_watch_frees_a_full_table() {
    // On the shared control plane, other tests' events would get this watch stopped.
    let t = Fixture::on(testbed::ControlPlane::with_flags(&[]).await).await;
    let proxy = t.proxy(&["--max-watches", "2"]).await;
    let mut applies = Vec::new();
    for _ in 0..3 {
        let path = format!(
            "/api/v1/namespaces/{}/configmaps/a",
            t.new_namespace().await
        );
        let apply = applies.push_mut(Call::apply(&path, &config_map("a", "1")));
        proxy.until_local(apply).await;
    }
    wait_for_running(&proxy, 1).await;
    for apply in &applies {
        t.assert_saved(&proxy, apply).await;
    }
}
