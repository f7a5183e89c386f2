//! Tests that follow a report from the counters, or from JSON, to its printed forms.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{
    AuditEstimator, AuditProfile, ClassTotals, Counts, ReadError, Remedies, Report, Settings,
    Snapshot, Tally, causes::Causes, counters::Sample,
};
use crate::{
    api::route::Route,
    engine::{self, Caller, Reason},
};

/// What a sidecar serves after half a day.
fn served() -> Value {
    let saved = json!({"requests": 3100, "audit_bytes": 6200});
    let forwarded = json!({"requests": 900, "audit_bytes": 3800});
    let own = json!({"requests": 100, "audit_bytes": 200});
    let recent = json!({
        "saved": {"requests_per_day": 6200.0, "audit_bytes_per_day": 12_400.0},
        "forwarded": {"requests_per_day": 1800.0, "audit_bytes_per_day": 7600.0},
        "own": {"requests_per_day": 200.0, "audit_bytes_per_day": 400.0},
        "avoidable": {"requests_per_day": 0.0, "audit_bytes_per_day": 0.0},
    });
    json!({
        "version": env!("CARGO_PKG_VERSION"), "mode": "enforce", "audit_profile": "eks",
        "uptime_seconds": 43_200.0, "account": null,
        "saved": saved, "forwarded": forwarded, "own": own,
        "recent_seconds": 43_200.0, "recent": recent,
        "net_requests_per_day": 6000.0, "net_audit_bytes_per_day": 12_000.0,
        "mismatches": 0, "coalesced_events": 0,
        "classes": [{"class": "writes", "saved": saved, "forwarded": forwarded, "own": own,
            "recent": recent, "flag": null}],
        "resources": [{"verb": "patch", "resource": "roles.rbac.authorization.k8s.io", "saved": 3100,
            "forwarded": 900, "saved_audit_bytes": 6200, "top_reason": "watch_forbidden"}],
        "still_forwarded": [{"verb": "patch", "resource": "roles.rbac.authorization.k8s.io",
            "requests": 900, "audit_bytes": 3800, "objects": 1, "namespace": "a", "name": "b",
            "path": "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/b",
            "cause": "watch_forbidden", "explanation": "no right", "remedy": "", "fields": []}],
        "sampled": false,
        "missing_rights": [{"namespace": "a", "group": "rbac.authorization.k8s.io", "resource": "roles"}],
    })
}

fn try_read(json: &Value) -> Result<Report, ReadError> {
    Report::read(json.to_string().as_bytes())
}

fn read(json: &Value) -> Report {
    try_read(json).unwrap()
}

#[test]
fn a_served_report_keeps_its_fields_and_gets_a_verdict() {
    let priced = read(&served()).priced(0.5);
    let text = priced.to_string();
    assert!(text.starts_with("kube-hush saves 75% of all requests and 60% of their"));
    let json = serde_json::to_value(priced).unwrap();
    assert_eq!(json["verdict"], "pays");
    for (name, value) in served().as_object().unwrap() {
        assert_eq!(&json[name], value, "{name}");
    }
}

#[test]
fn a_report_that_lacks_a_field_is_put_down_to_the_sidecars_release() {
    let mut json = served();
    json.as_object_mut().unwrap().remove("recent");
    assert!(matches!(try_read(&json), Err(ReadError::OlderSidecar(_))));
    json["version"] = "1000.0.0".into();
    assert!(matches!(try_read(&json), Err(ReadError::NewerSidecar(_))));
}

#[test]
fn what_another_program_serves_is_no_report() {
    for body in ["", "ok", "[]", "{}", r#"{"version":"0.0.1"}"#] {
        let result = Report::read(body.as_bytes());
        assert!(matches!(result, Err(ReadError::NotAReport(_))), "{body}");
    }
}

#[test]
fn a_report_with_every_field_is_read_whatever_its_version() {
    for (version, is_older) in [
        ("0.0.9", true),
        (env!("CARGO_PKG_VERSION"), false),
        ("1000.0.0-rc.1", false),
    ] {
        let mut json = served();
        json["version"] = version.into();
        json["unknown_field"] = 1.into();
        assert_eq!(
            read(&json).is_older_than_this_program(),
            is_older,
            "{version}"
        );
    }
}

#[test]
fn merged_reports_add_up_line_by_line() {
    let mut other = served();
    other["mode"] = "observe".into();
    let mut sum = read(&served());
    sum.merge(&read(&other));
    let json = serde_json::to_value(sum.priced(0.5)).unwrap();
    for (pointer, expected) in [
        ("/mode", json!("mixed")),
        ("/saved/requests", json!(6200)),
        ("/net_requests_per_day", json!(12_000.0)),
        ("/saved_share/requests", json!(0.75)),
        ("/classes/0/saved/requests", json!(6200)),
        ("/resources/0/forwarded", json!(1800)),
        ("/still_forwarded/0/requests", json!(1800)),
        ("/still_forwarded/0/objects", json!(2)),
    ] {
        assert_eq!(json.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn nothing_is_extrapolated_from_a_proxy_that_has_just_started() {
    let mut young = served();
    young["uptime_seconds"] = 299.0.into();
    let priced = read(&young).priced(0.5);
    let text = priced.to_string();
    assert!(text.starts_with("kube-hush saved 3100 requests"), "{text}");
    assert!(
        !text.to_lowercase().contains("a day") && !text.contains('$'),
        "{text}"
    );
    let json = serde_json::to_value(priced).unwrap();
    assert_eq!(json["verdict"], "too_early");
    assert_eq!(json["net_dollars_per_month"], 0.0);
    assert_eq!(json["saved_share"]["requests"], 0.75);

    for [mut sum, other] in [
        [read(&young), read(&served())],
        [read(&served()), read(&young)],
    ] {
        sum.merge(&other);
        assert_eq!(sum.saved.requests, 6200);
        assert_eq!(sum.net_requests_per_day, 6000.0);
        assert_eq!(sum.classes[0].recent.saved.requests_per_day, 6200.0);
    }
}

#[test]
fn a_sum_is_ready_to_enforce_only_if_every_proxy_counts_and_none_was_wrong() {
    let observed = |compared: Option<u64>, mismatches: u64| {
        let mut json = served();
        json["mode"] = "observe".into();
        json["compared"] = json!(compared);
        json["mismatches"] = mismatches.into();
        read(&json)
    };
    for (other, expected, may_enforce) in [
        (
            observed(Some(89), 0),
            "789 answers compared with the apiserver's, 0 wrong",
            true,
        ),
        (
            observed(Some(89), 1),
            "789 answers compared with the apiserver's, 1 wrong",
            false,
        ),
        (
            observed(None, 0),
            "an earlier release does not count",
            false,
        ),
    ] {
        let mut sum = observed(Some(700), 0);
        sum.merge(&other);
        let text = sum.priced(0.5).to_string();
        assert!(text.contains(expected), "{text}");
        assert_eq!(text.contains("To enforce"), may_enforce, "{text}");
    }
}

#[test]
fn a_trial_of_under_an_hour_is_told_to_go_on() {
    for (uptime, is_early) in [(3500, true), (3600, false)] {
        let mut json = served();
        json["mode"] = "observe".into();
        json["compared"] = 10.into();
        json["uptime_seconds"] = uptime.into();
        let text = read(&json).priced(0.5).to_string();
        assert_eq!(text.contains("Ask again after an hour"), is_early, "{text}");
        assert_eq!(text.contains("To enforce: "), !is_early, "{text}");
    }
}

#[test]
fn the_largest_numbers_cause_no_panic() {
    let text = served().to_string().replace("900", &u64::MAX.to_string());
    let mut sum = Report::read(text.replace("43200.0", "1e300").as_bytes()).unwrap();
    sum.merge(&sum.clone());
    assert!(sum.priced(0.5).to_string().contains(&u64::MAX.to_string()));
}

#[test]
fn roles_need_an_account_and_never_grant_a_wildcard() {
    let mut report = read(&served());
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

    let mut wild = served();
    wild["missing_rights"][0]["resource"] = "*".into();
    assert!(read(&wild).missing_roles().unwrap().is_empty());
}

#[test]
fn savings_that_have_stopped_are_no_savings() {
    let settings = Settings {
        audit: AuditEstimator::new(AuditProfile::Eks, None),
        observe_only: false,
        remedies: Remedies::new(engine::Settings::for_tests(), &Default::default()),
        max_memory: 1 << 20,
        user_agent: "kube-hush",
    };
    let mut tally = Tally::new();
    let repeat = |tally: &mut Tally, method, path, count: fn(&mut Counts)| {
        let route = Route::parse(&method, path, "");
        for _ in 0..100 {
            tally.count(&route, path, Caller::Operator, count);
        }
    };
    repeat(&mut tally, Method::PUT, "/api/v1/nodes/a", |counts| {
        counts.saved.add_request(1000)
    });
    let window_start = Sample {
        uptime: Duration::from_hours(1),
        counters: ClassTotals::of(&settings, &tally),
    };
    repeat(&mut tally, Method::GET, "/api", |counts| {
        counts.add_forward(Reason::NonResource, 1000);
        counts.avoidable.add_request(1000);
    });
    let snapshot = Snapshot {
        address_copied_to: None,
        floods: Vec::new(),
        calmed: Default::default(),
        compared: 0,
        settings: &settings,
        uptime: Duration::from_hours(2),
        tally: &tally,
        window_start,
        causes: Causes::default(),
        account: None,
    };
    let text = snapshot.into_report().priced(0.5).to_string();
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
