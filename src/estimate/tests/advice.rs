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
    assert_eq!(
        mine(&each_second("get"))["command"],
        format!("{command} --preset quiet")
    );
    let patches = mine(&each_second("patch"));
    assert_eq!(
        [&patches["verdict"], &patches["command"]],
        ["perhaps", command]
    );
}
