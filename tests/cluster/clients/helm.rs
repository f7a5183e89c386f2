use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Fixture, Process, Tool, eventually};

use super::{client_command, writes_to};

#[tokio::test]
async fn a_repeated_upgrade_is_saved_and_a_real_one_arrives() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let config = Specimen::absent(Kind::ConfigMap, &t.namespace, "a").await;
    let workload = Specimen::absent(Kind::Deployment, &t.namespace, "a").await;
    std::fs::create_dir_all(t.dir.path().join("chart/templates")).unwrap();
    t.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: a, version: 1.0.0}",
    );
    t.write("chart/templates/config.yaml", config.manifest_yaml());
    t.write("chart/templates/workload.yaml", workload.manifest_yaml());
    let upgrade = async || {
        let mut helm = client_command(Tool::Helm, &t, &proxy).await;
        helm.args(["upgrade", "--install", "a", "./chart"]);
        let report = Process::run(&mut helm).await.success();
        assert!(report.contains("STATUS: deployed"), "{report}");
    };
    let writes = || writes_to(&t, "configmaps") + writes_to(&t, "deployments");

    eventually("an upgrade that writes only its release", async || {
        let before = writes();
        upgrade().await;
        writes() == before
    })
    .await;
    assert!(proxy.metrics().await.saved() >= 2);

    t.admin.send(&config.delete()).await.ok();
    let scaled = workload.with(&workload.spec(5)).to_string();
    t.write("chart/templates/workload.yaml", scaled);
    upgrade().await;
    assert_eq!(config.stored_spec(&t.admin).await, DESIRED);
    assert_eq!(workload.stored_spec(&t.admin).await, 5);
}
