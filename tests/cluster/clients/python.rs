use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Process, Tool};

use super::client_command;
use crate::writes::relayed_proxy;

#[tokio::test]
async fn the_official_client_is_saved_its_no_ops_and_repairs_drift() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let config = Specimen::create(&t, Kind::ConfigMap, "a").await;
    Specimen::create(&t, Kind::Deployment, "a").await;
    let script = t.write("reconciler.py", include_str!("reconciler.py"));
    let mut python = client_command(Tool::Python, &t, &proxy).await;
    let reconciler = Process::spawn(python.arg(script).arg(&t.namespace));
    reconciler.wait_for_output("idle\n").await;
    let metrics = proxy.metrics().await;
    for verb in ["update", "create", "delete", "patch"] {
        let saved = metrics.count("kube_hush_saved_requests_total", &[("verb", verb)]);
        assert!(saved > 0, "{verb}");
    }

    relay.hold_own_watches();
    t.admin.send(&config.set_spec(7)).await.ok();
    reconciler.wait().await.success();
    assert_eq!(config.stored_spec(&t.admin).await, DESIRED);
}
