//! Who is advised to try a sidecar, and with which command.

use super::*;

/// The verdict on [`busy`] traffic with these fields.
fn verdict(fields: &Value) -> Value {
    let log = Vec::from_iter(busy().into_iter().map(|it| with(it, fields.clone())));
    let account = json_of(&log, &options())["accounts"][0].take();
    assert_eq!(account["command"].is_null(), account["verdict"] != "worth");
    account["verdict"].clone()
}

#[test]
fn only_a_workload_is_advised() {
    for (user, agent, expected) in [
        ("system:serviceaccount:ops:mine", "manager/v1", "worth"),
        (
            "system:serviceaccount:kube-system:aws-load-balancer-controller",
            "",
            "worth",
        ),
        ("alice@example.com", "manager/v1", "not_worth"),
        ("system:kube-scheduler", "", "not_worth"),
        ("system:node:a", "", "not_worth"),
        (
            "system:serviceaccount:kube-system:deployment-controller",
            "",
            "not_worth",
        ),
        (
            "system:serviceaccount:kube-system:new",
            "kube-controller-manager/v1",
            "not_worth",
        ),
        (
            "system:serviceaccount:ci:deployer",
            "kubectl/v1.34.3",
            "not_worth",
        ),
        ("system:serviceaccount:ci:a", "kubectl.exe/v1", "not_worth"),
        ("system:serviceaccount:ci:a", "Terraform/1", "not_worth"),
        (
            "system:serviceaccount:kube-system:kube-proxy",
            "",
            "not_worth",
        ),
        ("system:serviceaccount:--help:a", "manager/v1", "not_worth"),
    ] {
        let fields = json!({"user": {"username": user}, "userAgent": agent});
        assert_eq!(verdict(&fields), expected, "{user}");
    }
}

#[test]
fn a_saving_of_cents_is_not_advised() {
    let account = mine(&watching(&hundred(|second| apply(second, object(7, 1, 1)))));
    assert!(account["saved"]["default"]["low"].as_u64() > Some(90));
    assert_eq!(account["verdict"], "not_worth");
}

#[test]
fn the_saving_must_matter_for_each_pod() {
    let from_pod = |second: u64| {
        let extra = json!({"a/pod-name": [format!("agent-{}", second % 10)]});
        with(
            apply(second, object(7, 1, 1)),
            json!({"user": {"username": ME, "extra": extra}}),
        )
    };
    let account = mine(&watching(&Vec::from_iter((0..660).map(from_pod))));
    assert!(account["saved"]["default"]["low_per_day"]["requests"].as_f64() > Some(50_000.0));
    assert_eq!(account["verdict"], "not_worth");
}

#[test]
fn the_command_observes_first_and_has_the_preset_only_if_that_is_needed() {
    let each_second = |verb| watching(&Vec::from_iter((0..660).map(|at| event(at, verb, OBJECT))));
    let command = "kube-hush try deployment/mine -n ops --mode observe";
    assert_eq!(mine(&busy())["command"], command);
    // These logs have no bodies, so a report at EKS's levels would overstate the bytes.
    let profile = "--set audit-profile=metadata";
    assert_eq!(
        mine(&each_second("get"))["command"],
        format!("{command} --preset quiet {profile}")
    );
    let patches = mine(&each_second("patch"));
    assert_eq!(
        [&patches["verdict"], &patches["command"]],
        ["perhaps", &format!("{command} {profile}")]
    );
}

#[test]
fn a_watch_from_before_the_log_is_no_second_pod() {
    let each_second = (600..1320).map(|second| apply(second, object(7, 1, 1)));
    let watch = event(600, "watch", "/apis/apps/v1/deployments?watch=true");
    let early = with(watch, json!({"requestReceivedTimestamp": time(0)}));
    let log = Vec::from_iter(each_second.chain([early]));
    assert_eq!(mine(&log)["verdict"], "worth");
}

#[test]
fn the_command_names_the_busiest_workload_of_an_account() {
    let user = json!({"username": ME, "extra": {"a/pod-name": ["admission-0"]}});
    let other = with(event(5, "get", "/api"), json!({"user": user}));
    let account = mine(&[busy(), vec![other]].concat());
    assert_eq!(
        account["workloads"],
        json!(["deployment/mine", "statefulset/admission"])
    );
    assert!(account["command"].to_string().contains("deployment/mine"));
}

#[test]
fn an_account_with_a_sidecar_is_sent_to_its_report() {
    let own = with(event(5, "get", "/api"), json!({"userAgent": "kube-hush/1"}));
    let log = [busy(), vec![own]].concat();
    assert_eq!(
        mine(&log)["command"],
        "kube-hush report deployment/mine -n ops"
    );
    assert!(text(&log, Layout::Summary).contains("it has one\n"));
}
