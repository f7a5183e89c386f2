//! The Helm 4 post-renderer plugin.

use std::fs;

use testbed::*;

use super::support::*;

/// The plugin's messages can reach only a terminal.
const IN_A_TERMINAL: &str = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)";

#[tokio::test]
async fn a_release_gains_and_loses_the_sidecar_with_no_change_to_its_chart() {
    let test = Fixture::new().await;
    fs::create_dir_all(test.dir.path().join("chart/templates")).unwrap();
    test.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: operator, version: 1.0.0}",
    );
    test.write(
        "chart/templates/all.yaml",
        include_str!("fixtures/operator.yaml"),
    );
    let kubeconfig = test.kubeconfig().write(test.dir.path().join("kubeconfig"));
    let helm = async |args: &[&str]| {
        let mut helm = Tool::Python.command().await;
        helm.args(["-c", IN_A_TERMINAL])
            .arg(Tool::Helm.path().await);
        helm.env_clear()
            .env("PATH", proxy::kube_hush_path().parent().unwrap())
            .env("TERM", "dumb")
            .env("HOME", test.dir.path())
            .env("KUBECONFIG", &kubeconfig);
        Process::run(helm.current_dir(test.dir.path()).args(args)).await
    };
    let plugin = in_repository("helm-kube-hush");
    helm(&["plugin", "install", plugin.to_str().unwrap()])
        .await
        .success();
    let upgrade = ["upgrade", "--install", "operator", "./chart"];
    let upgrade_with = async |flags: &[&str]| {
        let flags: Vec<_> = flags
            .iter()
            .map(|it| format!("--post-renderer-args={it}"))
            .collect();
        let mut args = [&upgrade[..], &["--post-renderer", "kube-hush"]].concat();
        args.extend(flags.iter().map(String::as_str));
        helm(&args).await
    };
    let template = async || {
        let deployment = test.path("apps/v1", "deployments", "operator");
        test.admin.get(&deployment).await["spec"]["template"].take()
    };

    helm(&upgrade).await.success();
    let original = template().await;
    upgrade_with(&["--image=hush:1", "--name=operator"])
        .await
        .success();
    let injected = template().await;
    assert!(has_sidecar(&injected));
    let sweeper = test
        .admin
        .get(&test.path("batch/v1", "cronjobs", "sweeper"))
        .await;
    assert!(!has_sidecar(
        &sweeper["spec"]["jobTemplate"]["spec"]["template"]
    ));

    let refused = upgrade_with(&["--image=hush:2", "--set=containers=typo"]).await;
    assert!(
        !refused.status.success() && refused.stdout.contains("not a container"),
        "{refused:?}"
    );
    assert_eq!(template().await, injected);

    helm(&upgrade).await.success();
    assert_eq!(template().await, original);
}
