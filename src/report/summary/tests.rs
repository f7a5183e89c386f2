use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{Measured, Report, Totals};
use crate::{
    api::route::Route,
    engine::{
        Caller, Reason, {self},
    },
    report::{AuditProfile, Causes, Counts, Estimator, Remedies, Settings, Tally},
};

/// What the first release serves.
fn released() -> Value {
    json!({
        "version": "0.1.0", "mode": "enforce", "audit_profile": "eks", "uptime_seconds": 43_200.0,
        "saved": {"requests": 3100, "audit_bytes": 6200},
        "forwarded": {"requests": 900, "audit_bytes": 3800},
        "own": {"requests": 100, "audit_bytes": 200},
        "net_requests_per_day": 6000.0, "net_audit_bytes_per_day": 12_000.0,
        "mismatches": 0, "coalesced_events": 0,
        "resources": [{"verb": "patch", "resource": "roles.rbac.authorization.k8s.io", "saved": 3100,
            "forwarded": 900, "saved_audit_bytes": 6200, "top_reason": "watch_forbidden"}],
        "still_forwarded": [{"verb": "patch", "resource": "roles.rbac.authorization.k8s.io/status",
            "requests": 900, "audit_bytes": 3800, "objects": 1, "namespace": "a", "name": "b",
            "cause": "watch_forbidden", "explanation": "no right", "fields": []}],
        "sampled": false,
    })
}

fn read(json: &Value) -> Report {
    Report::read(json.to_string().as_bytes()).unwrap()
}

#[test]
fn a_released_report_keeps_its_fields_and_gets_a_verdict() {
    let priced = read(&released()).priced(0.5);
    let text = priced.to_string();
    assert!(text.starts_with("kube-hush saves 75% of all requests and 60% of their"));
    let mut json = serde_json::to_value(priced).unwrap();
    assert_eq!(json["verdict"], "pays");
    let line = json["still_forwarded"][0].as_object_mut().unwrap();
    line.retain(|name, _| name != "path" && name != "remedy");
    for (name, value) in released().as_object().unwrap() {
        assert_eq!(&json[name], value, "{name}");
    }
}

#[test]
fn merged_reports_add_up_line_by_line() {
    let mut other = released();
    other["mode"] = "observe".into();
    let mut sum = read(&released());
    sum.merge(&read(&other));
    let json = serde_json::to_value(sum.priced(0.5)).unwrap();
    for (pointer, expected) in [
        ("/mode", json!("mixed")),
        ("/saved/requests", json!(6200)),
        ("/net_requests_per_day", json!(12_000.0)),
        ("/saved_share/requests", json!(0.75)),
        ("/resources/0/forwarded", json!(1800)),
        ("/still_forwarded/0/requests", json!(1800)),
        ("/still_forwarded/0/objects", json!(2)),
    ] {
        assert_eq!(json.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn the_largest_numbers_cause_no_panic() {
    let text = released().to_string().replace("900", &u64::MAX.to_string());
    let mut sum = Report::read(text.replace("43200.0", "1e300").as_bytes()).unwrap();
    sum.merge(&sum.clone());
    assert!(sum.priced(0.5).to_string().contains(&u64::MAX.to_string()));
}

#[test]
fn roles_need_an_account_and_never_grant_a_wildcard() {
    let mut report = read(&released());
    assert!(report.missing_roles().is_err());
    report.account = Some("system:serviceaccount:ops:mine".into());
    let [role, binding] = <[Value; 2]>::try_from(report.missing_roles().unwrap()).unwrap();
    let rule = json!({"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles"], "verbs": ["list", "watch"]});
    assert_eq!(
        [&role["kind"], &role["metadata"]["namespace"]],
        ["Role", "a"]
    );
    assert_eq!(role["rules"], json!([rule]));
    let subject = json!({"kind": "ServiceAccount", "name": "mine", "namespace": "ops"});
    assert_eq!(binding["subjects"], json!([subject]));

    let wild = released().to_string().replace("roles.", "*.");
    let report = Report::read(wild.as_bytes()).unwrap();
    assert!(report.missing_roles().unwrap().is_empty());
}

#[test]
fn savings_that_have_stopped_are_no_savings() {
    let settings = Settings {
        audit: Estimator::new(AuditProfile::Eks, None),
        observe_only: false,
        remedies: Remedies::new(engine::Settings::for_tests(), &Default::default()),
        max_memory: 1 << 20,
        user_agent: "kube-hush",
    };
    let mut tally = Tally::new();
    let repeat = |tally: &mut Tally, method, path, count: fn(&mut Counts)| {
        let route = Route::parse(&method, path, "");
        (0..100).for_each(|_| tally.count(&route, path, Caller::Own, count));
    };
    repeat(&mut tally, Method::PUT, "/api/v1/nodes/a", |it| {
        it.saved.add_request(1000)
    });
    let earlier = (Duration::from_hours(1), Totals::of(&settings, &tally));
    repeat(&mut tally, Method::GET, "/api", |it| {
        it.add_forward(Reason::NonResource, 1000);
        it.avoidable.add_request(1000);
    });
    let measured = Measured {
        settings: &settings,
        uptime: Duration::from_hours(2),
        tally: &tally,
        earlier,
    };
    let text = measured
        .report(Causes::default(), None)
        .priced(0.5)
        .to_string();
    for expected in [
        "kube-hush saves 0% of all requests and 0% of their audit log, at the rate of the last 1h\n",
        "is not paying for itself",
        "Net: 0 requests",
        "kube-hush saved 100 requests",
        "discovery  --max-stale 5m would save up to 2400 a day",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}
