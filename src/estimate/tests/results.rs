//! What is counted, and what is said about it.

use super::*;

fn no_ops() -> Vec<Value> {
    hundred(|second| apply(second, object(7, 1, 1)))
}

#[test]
fn order_and_duplicates_change_nothing() {
    let rival = hundred(|second| by("rival", event(second - second % 70 + 1, "patch", OBJECT)));
    let log = [
        no_ops(),
        rival,
        hundred(|second| event(second, "get", OBJECT)),
    ]
    .concat();
    let mut shuffled = [log.clone(), log[..150].to_vec()].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    assert_eq!(json_of(&shuffled, &options()), json_of(&log, &options()));
}

#[test]
fn a_request_counts_once_and_each_of_its_stages_costs() {
    let stage = |name: &str| {
        with(
            event(0, "watch", "/api/v1/pods?watch=1"),
            json!({"stage": name}),
        )
    };
    let log = ["RequestReceived", "ResponseStarted", "ResponseComplete"].map(stage);
    let bytes: usize = log.iter().map(|it| it.to_string().len() + 1).sum();
    let account = mine(&log);
    assert_eq!([&account["requests"], &account["bytes"]], [1, bytes]);
}

#[test]
fn daily_figures_extend_the_covered_time() {
    let log = Vec::from_iter((0..=8).map(|round| event(round * 108, "get", "/api")));
    let account = mine(&log);
    let bytes = 100.0 * account["bytes"].as_f64().unwrap();
    let expected =
        json!({"requests": 900.0, "bytes": bytes, "dollars": bytes / f64::from(1 << 30) / 2.0});
    assert_eq!(account["per_day"], expected);
}

#[test]
fn gkes_activity_log_is_free() {
    let entry = |second| {
        json!({
            "logName": "projects/p/logs/cloudaudit.googleapis.com%2Factivity",
            "insertId": format!("id-{second}"), "timestamp": time(second),
            "protoPayload": {"authenticationInfo": {"principalEmail": ME}, "status": {"code": 5},
                "methodName": "io.k8s.core.v1.pods.delete", "resourceName": "core/v1/namespaces/a/pods/b"},
        })
    };
    let account = mine(&hundred(entry));
    assert!(account["saved"]["default"]["high"].as_u64() > Some(80));
    assert_eq!(
        [
            &account["per_day"]["dollars"],
            &account["saved"]["default"]["high_per_day"]["dollars"]
        ],
        [0.0; 2]
    );
    let busy = mine(&Vec::from_iter((0..660).map(entry)));
    let command = busy["command"].as_str().unwrap();
    assert!(command.ends_with("--set audit-profile=gke"), "{command}");
}

#[test]
fn the_period_and_the_user_select_but_others_writes_still_count() {
    let edits = hundred(|second| by("rival", apply(second + 5, object(7 + second, second, 1))));
    let log = [hundred(|second| event(second, "get", OBJECT)), edits].concat();
    let [since, until] = [100, 600].map(|second| Timestamp::parse(&time(second)));
    let mut options = Options {
        period: Period { since, until },
        users: vec!["ops:mine".into()],
        ..options()
    };
    let json = json_of(&log, &options);
    assert_eq!(
        [
            &json["requests"],
            &json["accounts"][0]["saved"]["quiet"]["high"]
        ],
        [50, 0]
    );
    assert_eq!(
        (json["accounts"].as_array().unwrap().len(), &json["seconds"]),
        (1, &json!(500.0))
    );

    options.period.until = since;
    let error = |options| findings(&log, options).err().unwrap().to_string();
    assert!(error(&options).contains("the log runs from 2026-01-01T00:00:00Z"));
    let options = Options {
        users: vec!["nobody".into()],
        ..super::options()
    };
    assert!(error(&options).contains("\"nobody\""));
}
