//! `kube-hush try`, beside whoever deploys the workload.

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

const TRY: &str = "try deployment/operator --timeout 0";

/// The sidecar displaces its variable, and adds to each of its lists.
fn manifest() -> Value {
    let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "api.internal"}]);
    let container = with(restricted_container("manager"), json!({"env": env}));
    deployment_of(with(
        unlabelled_pod(),
        json!({"spec": {"containers": [container]}}),
    ))
}

fn path(test: &Fixture) -> String {
    test.path("apps/v1", "deployments", "operator")
}

async fn template(test: &Fixture) -> Value {
    test.admin.get(&path(test)).await["spec"]["template"].take()
}

/// Without force, so that a conflict fails.
async fn deploy(test: &Fixture, object: &Value) -> Value {
    let apply = Call::new(http::Method::PATCH, &path(test)).query("fieldManager=deployer");
    let apply = apply.body("application/apply-patch+yaml", object.to_string());
    test.admin.send(&apply).await.ok()["spec"]["template"].take()
}

async fn with_image(object: &Value, image: &str) -> Value {
    let injected = inject(&object.to_string(), &[&format!("--set=image={image}")]).await;
    serde_json::from_str(&injected.success()).unwrap()
}

#[tokio::test]
async fn the_next_server_side_apply_removes_or_replaces_the_sidecar_without_a_conflict() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    let tried = in_cluster(&test, TRY).await;
    assert!(
        tried.stderr.contains("until deployer next applies it"),
        "{tried:?}"
    );
    assert!(has_sidecar(&template(&test).await));
    assert_eq!(deploy(&test, &manifest()).await, original);

    in_cluster(&test, TRY).await.success();
    let upgraded = deploy(&test, &with_image(&manifest(), "hush:2").await).await;
    assert_eq!(upgraded["spec"]["initContainers"][0]["image"], "hush:2");
    in_cluster(&test, "try --undo operator").await.success();
    assert_eq!(template(&test).await, original);
    let mut moved = manifest();
    moved["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "elsewhere".into();
    deploy(&test, &moved).await;
}

#[tokio::test]
async fn it_takes_over_from_a_replace_which_inject_warns_of() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    let replaced = inject(
        &test.admin.get(&path(&test)).await.to_string(),
        &["--set=image=hush:0"],
    )
    .await;
    assert!(replaced.stderr.contains("`kube-hush try` avoids that"));
    let replace = Call::put(
        &path(&test),
        &serde_json::from_str(&replaced.success()).unwrap(),
    );
    test.admin
        .send(&replace.query("fieldManager=kubectl-replace"))
        .await
        .ok();
    in_cluster(&test, TRY).await.success();
    assert_eq!(deploy(&test, &manifest()).await, original);
}

#[tokio::test]
async fn without_an_applier_it_displaces_nothing_and_owns_nothing() {
    let test = restricted().await;
    let create = Call::post(&test.collection("apps/v1", "deployments"), &manifest());
    test.admin.send(&create).await.ok();
    assert!(
        in_cluster(&test, TRY)
            .await
            .stderr
            .contains("so it gets only KUBECONFIG")
    );
    let stored = test.admin.get(&path(&test)).await;
    assert!(has_sidecar(&stored["spec"]["template"]));
    assert_eq!(
        stored["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"],
        "api.internal"
    );
    assert!(
        !stored["metadata"]["managedFields"]
            .to_string()
            .contains("kube-hush")
    );
}

#[tokio::test]
async fn a_workload_whose_pods_would_not_start_keeps_its_template() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    for (flags, cause) in [
        ("--timeout 1ms", "no pod has started"),
        ("--set listen=127.0.0.1:9444", "another port"),
    ] {
        let finished = in_cluster(&test, &format!("try operator {flags}")).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(cause),
            "{finished:?}"
        );
        assert_eq!(template(&test).await, original);
    }
    let lax = with(
        manifest(),
        json!({"spec": {"template": {"spec": {"hostPID": true}}}}),
    );
    let lax = deploy(&test, &lax).await;
    assert!(
        in_cluster(&test, TRY)
            .await
            .stderr
            .contains("violates PodSecurity")
    );
    assert_eq!(template(&test).await, lax);
}

/// `kube-hush`, as the test's user and with no image in its environment.
fn without_image(test: &Fixture, arguments: &str) -> std::process::Command {
    let mut command = kube_hush();
    let kubeconfig = test.kubeconfig().write(test.dir.path().join("imageless"));
    command
        .env("KUBECONFIG", kubeconfig)
        .args(arguments.split(' '));
    command
}

async fn sidecar(test: &Fixture) -> Value {
    template(test).await["spec"]["initContainers"][0].take()
}

async fn has_flag(test: &Fixture, flag: &str) -> bool {
    list(&sidecar(test).await["args"]).contains(&json!(flag))
}

#[tokio::test]
async fn a_second_trial_changes_only_what_it_names() {
    let test = restricted().await;
    let mut two = manifest();
    let containers = &mut two["spec"]["template"]["spec"]["containers"];
    containers
        .as_array_mut()
        .unwrap()
        .push(restricted_container("other"));
    let original = deploy(&test, &two).await;
    let refused = Process::run(&mut without_image(&test, TRY)).await;
    assert!(
        refused.stderr.contains("name the sidecar's image"),
        "{refused:?}"
    );

    let settings =
        "--set wiring=env --set containers=manager --set secret=ca --set cpu-request=20m";
    let first = in_cluster(
        &test,
        &format!("{TRY} --mode observe --preset quiet {settings}"),
    )
    .await;
    let server = test.kubeconfig().server().replace("https://", "");
    let target = format!(
        "in the namespace {}, context test ({server})",
        test.namespace
    );
    assert!(
        first.stderr.contains(&target) && first.stderr.contains("mode observe:"),
        "{first:?}"
    );
    assert!(has_flag(&test, "--mode=observe").await && has_flag(&test, "--preset=quiet").await);

    let mut expected = template(&test).await;
    expected["spec"]["initContainers"][0]["image"] = "hush:2".into();
    let second = in_cluster(&test, &format!("{TRY} --image hush:2")).await;
    let kept = "settings: containers=manager cpu-request=20m image=hush:2 mode=observe preset=quiet secret=ca wiring=env\n";
    assert!(second.stderr.contains(kept), "{second:?}");
    assert_eq!(template(&test).await, expected);

    let enforce = format!("{TRY} --mode enforce --unset preset --set max-memory=128MiB");
    let third = Process::run(&mut without_image(&test, &enforce)).await;
    assert!(third.stderr.contains("mode enforce:"), "{third:?}");
    assert!(has_flag(&test, "--mode=enforce").await && !has_flag(&test, "--preset=quiet").await);
    let enforcing = sidecar(&test).await;
    assert_eq!(enforcing["image"], "hush:2");
    // Nobody chose the earlier limit, so it has followed the larger store.
    assert_eq!(enforcing["resources"]["limits"]["memory"], "320Mi");

    in_cluster(&test, "try --undo deployment operator")
        .await
        .success();
    assert_eq!(template(&test).await, original);
}

#[tokio::test]
async fn a_trial_keeps_the_mode_that_the_webhook_gives() {
    let test = restricted().await;
    let _webhook = start_webhook(&test, &["--set=mode=observe"]).await;
    deploy(&test, &deployment_of(labelled_pod())).await;
    in_cluster(&test, &format!("{TRY} --preset quiet"))
        .await
        .success();
    assert!(has_flag(&test, "--mode=observe").await);
}

#[tokio::test]
async fn a_trial_keeps_the_mode_of_the_running_pods_while_the_webhook_is_down() {
    let test = restricted().await;
    let injected = inject(&unlabelled_pod().to_string(), &["--set=mode=observe"]).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "operator-1", "uid": "1", "controller": true});
    let deployment = deployment_of(labelled_pod());
    let mut labels = deployment["spec"]["selector"]["matchLabels"].clone();
    labels["pod-template-hash"] = "1".into();
    let owned = json!({"metadata": {"labels": labels, "ownerReferences": [owner]}});
    let pod = with(serde_json::from_str(&injected.success()).unwrap(), owned);
    let create = Call::post(&test.collection("v1", "pods"), &pod);
    test.admin.send(&create).await.ok();

    // Without the label, that pod is only left over from an earlier trial.
    for (manifest, mode) in [
        (deployment_of(unlabelled_pod()), "mode enforce:"),
        (deployment, "mode observe:"),
    ] {
        deploy(&test, &manifest).await;
        let planned = in_cluster(&test, &format!("{TRY} --dry-run")).await;
        assert!(planned.stderr.contains(mode), "{planned:?}");
    }
}

#[tokio::test]
async fn a_mode_that_would_not_hold_is_refused() {
    let test = restricted().await;
    let annotated = json!({"metadata": {"annotations": {"kube-hush/mode": "enforce"}}});
    let original = deploy(&test, &deployment_of(with(unlabelled_pod(), annotated))).await;
    for (flags, cause) in [
        (
            "--mode observe",
            "kube-hush/mode: enforce overrides observe",
        ),
        (
            "--set mode=observe",
            "kube-hush/mode: enforce overrides observe",
        ),
        ("--mode enforce --set mode=observe", "give only one"),
        ("--mode enforce --unset mode", "give only one"),
    ] {
        let finished = in_cluster(&test, &format!("{TRY} {flags}")).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(cause),
            "{finished:?}"
        );
        assert_eq!(template(&test).await, original);
    }
}

#[tokio::test]
async fn a_dry_run_shows_the_change_and_stores_nothing() {
    let test = restricted().await;
    deploy(&test, &manifest()).await;
    let before = test.admin.get(&path(&test)).await;
    let planned = in_cluster(
        &test,
        "-o json --dry-run try deploy operator --mode observe",
    )
    .await;
    assert!(
        planned.stderr.contains("would get this sidecar (dry run)"),
        "{planned:?}"
    );
    assert!(!planned.stderr.contains("warning"), "{planned:?}");
    assert_eq!(test.admin.get(&path(&test)).await, before);

    in_cluster(&test, &format!("{TRY} --mode observe"))
        .await
        .success();
    let planned: Value = serde_json::from_str(&planned.success()).unwrap();
    assert_eq!(planned["spec"]["template"], template(&test).await);
    let undo = in_cluster(&test, "try operator --undo --dry-run=client").await;
    assert!(undo.stderr.contains("would lose its sidecar"), "{undo:?}");
    assert!(has_sidecar(&template(&test).await));
}

#[tokio::test]
async fn an_interrupted_trial_is_undone() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let arguments = "try operator --image hush:1 --timeout 1h";
        let trial = Process::spawn(&mut without_image(&test, arguments));
        trial.wait_for_output("waiting for a pod").await;
        assert!(has_sidecar(&template(&test).await));
        trial.signal(signal);
        let finished = trial.wait().await;
        let undone = "interrupted. deployment/operator has its earlier template again";
        assert!(
            !finished.status.success() && finished.stderr.contains(undone),
            "{finished:?}"
        );
        assert_eq!(template(&test).await, original);
    }
}

#[tokio::test]
async fn a_rollback_takes_the_sidecar_out_of_a_template_that_was_restarted_meanwhile() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    let arguments = "try operator --image hush:1 --timeout 1h";
    let trial = Process::spawn(&mut without_image(&test, arguments));
    trial.wait_for_output("waiting for a pod").await;
    let restarted = json!({"metadata": {"annotations": {"restartedAt": "now"}}});
    let restart = json!({"spec": {"template": restarted}});
    let restart = Call::merge_patch(&path(&test), &restart);
    test.admin.send(&restart).await.ok();
    trial.signal(Signal::SIGINT);
    let finished = trial.wait().await;
    assert!(
        finished.stderr.contains("it now has no sidecar"),
        "{finished:?}"
    );
    assert_eq!(template(&test).await, with(original, restarted));
}

#[tokio::test]
async fn it_warns_before_a_rollout_that_leaves_no_pod_running() {
    let test = restricted().await;
    let recreate = json!({"type": "Recreate"});
    let no_surge = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    for (name, resource, change, warns) in [
        (
            "a",
            "deployments",
            json!({"spec": {"strategy": recreate, "replicas": 2}}),
            true,
        ),
        (
            "b",
            "deployments",
            json!({"spec": {"strategy": recreate, "replicas": 0}}),
            false,
        ),
        (
            "c",
            "deployments",
            json!({"spec": {"strategy": no_surge}}),
            true,
        ),
        (
            "e",
            "deployments",
            json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}),
            true,
        ),
        (
            "f",
            "deployments",
            json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}, "replicas": 3}}),
            true,
        ),
        (
            "g",
            "deployments",
            json!({"spec": {"strategy": no_surge, "replicas": 2}}),
            false,
        ),
        (
            "d",
            "statefulsets",
            json!({"kind": "StatefulSet", "spec": {"serviceName": "a"}}),
            true,
        ),
    ] {
        let named = with(manifest(), json!({"metadata": {"name": name}}));
        store(&test, resource, &with(named, change)).await;
        let finished = in_cluster(&test, &format!("try {resource} {name} --dry-run")).await;
        assert_eq!(
            finished.stderr.contains("so it is down until"),
            warns,
            "{finished:?}"
        );
        finished.success();
    }
    let trial = in_cluster(&test, "try a --timeout 1ms").await;
    let position = |words| trial.stderr.find(words).expect(&trial.stderr);
    assert!(position("by the strategy Recreate") < position("Ctrl-C leaves it as it is"));
    assert!(position("Ctrl-C leaves it as it is") < position("waiting for a pod"));
}

#[tokio::test]
async fn a_sidecar_of_an_earlier_release_keeps_its_mode_and_needs_a_new_image() {
    let test = Fixture::new().await;
    test.service_account("default").await;
    let released = documents(include_str!("fixtures/f6433a4/operator.yaml"));
    let mut pod = of_kind(&released, "Deployment")["spec"]["template"].clone();
    pod["spec"]["serviceAccountName"] = "default".into();
    let arguments = pod["spec"]["initContainers"][0]["args"].as_array_mut();
    arguments.unwrap().push("--mode=observe".into());
    deploy(&test, &deployment_of(pod)).await;
    let refused = Process::run(&mut without_image(&test, TRY)).await;
    assert!(
        refused.stderr.contains("image, of this release"),
        "{refused:?}"
    );
    in_cluster(&test, &format!("{TRY} --image hush:2"))
        .await
        .success();
    assert_eq!(sidecar(&test).await["image"], "hush:2");
    assert!(has_flag(&test, "--mode=observe").await);
}

#[tokio::test]
async fn injecting_again_names_the_settings_that_it_drops() {
    let first = inject(&manifest().to_string(), &["--set=mode=observe"]).await;
    assert!(!first.stderr.contains("no longer has"), "{first:?}");
    let again = inject(&first.success(), &[]).await;
    assert!(
        again.stderr.contains("no longer has mode=observe;"),
        "{again:?}"
    );
}
