//! Tests of the whole estimate, on small made-up logs. This file has the helpers that build them.

mod advice;
mod exports;
mod floods;
mod output;
mod results;
mod savings;

use serde_json::{Value, json};

use super::{
    AuditLog, ByPreset, EstimateError, Layout, Options, Period, Progress, Timestamp,
    findings::Findings,
};
use crate::engine::{Policy, QUIET_MAX_STALE, Settings, USUAL_STRETCH};

const ME: &str = "system:serviceaccount:ops:mine";
const OBJECT: &str = "/apis/apps/v1/namespaces/a/deployments/web";
const COLLECTION: &str = "/apis/apps/v1/namespaces/a/deployments";
const START: u64 = 1_767_225_600;

fn time(second: u64) -> String {
    Timestamp((START + second) * 1_000_000).to_string()
}

/// At Metadata level.
fn event(second: u64, verb: &str, uri: &str) -> Value {
    json!({
        "auditID": format!("{verb}-{second}-{}", super::hash::digest(uri)),
        "stage": "ResponseComplete", "requestURI": uri, "verb": verb,
        "user": {"username": ME, "extra": {"authentication.kubernetes.io/pod-name": ["mine-5d8f7c9b6d-x7k2p"]}},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": time(second), "stageTimestamp": time(second),
    })
}

fn with(mut event: Value, fields: Value) -> Value {
    let members = fields.as_object().unwrap().clone();
    event.as_object_mut().unwrap().extend(members);
    event
}

fn object(version: u64, spec: u64, status: u64) -> Value {
    let metadata = json!({"name": "web", "namespace": "a", "resourceVersion": version.to_string()});
    json!({"kind": "Deployment", "apiVersion": "apps/v1", "metadata": metadata, "spec": spec, "status": status})
}

fn apply(second: u64, stored: Value) -> Value {
    let bodies = json!({"requestObject": {"spec": "hidden-value"}, "responseObject": stored});
    with(event(second, "patch", OBJECT), bodies)
}

fn by(user: &str, event: Value) -> Value {
    let id = format!("{user}-{}", event["auditID"].as_str().unwrap());
    with(event, json!({"user": {"username": user}, "auditID": id}))
}

fn refused(code: u16, reason: &str, event: Value) -> Value {
    with(
        event,
        json!({"responseStatus": {"reason": reason, "code": code}}),
    )
}

/// A hundred, 10 s apart.
fn hundred(event: impl Fn(u64) -> Value) -> Vec<Value> {
    (0..100).map(|round| event(10 * round)).collect()
}

fn options() -> Options {
    let default = Settings::for_tests();
    let quiet = Settings {
        cache_lists: true,
        max_stale: Some(QUIET_MAX_STALE),
        guard_leases: true,
        ..default
    };
    let stretched = Settings {
        stretch_leases: Some(USUAL_STRETCH),
        ..quiet
    };
    let policy = |cache_reads| Policy {
        cache_reads,
        ..Policy::default()
    };
    Options {
        period: Period::default(),
        users: Vec::new(),
        cluster: None,
        price_per_gb: 0.5,
        presets: ByPreset {
            default: (default, policy(false)),
            quiet: (quiet, policy(true)),
            stretched: (stretched, policy(true)),
        },
    }
}

fn findings(events: &[Value], options: &Options) -> Result<Findings, EstimateError> {
    findings_of_files(&[lines(events)], options)
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn findings_of_files(files: &[String], options: &Options) -> Result<Findings, EstimateError> {
    let mut log = AuditLog::new(None);
    for file in files {
        log.read("the file", file.as_bytes())?;
    }
    log.estimate(options, &Progress::hidden())
}

fn json_of(events: &[Value], options: &Options) -> Value {
    serde_json::to_value(findings(events, options).unwrap()).unwrap()
}

fn text(events: &[Value], layout: Layout) -> String {
    findings(events, &options()).unwrap().to_text(layout, 100)
}

/// Adds watches of all Deployments and Leases, which show the right to them.
fn watching(events: &[Value]) -> Vec<Value> {
    let watches = ["apps/v1/deployments", "coordination.k8s.io/v1/leases"].map(|resource| {
        let watch = event(0, "watch", &format!("/apis/{resource}?watch=true"));
        with(watch, json!({"user": events[0]["user"]}))
    });
    [events, &watches].concat()
}

/// A no-op each second for 11 minutes, which is worth a sidecar.
fn busy() -> Vec<Value> {
    watching(&Vec::from_iter(
        (0..660).map(|second| apply(second, object(7, 1, 1))),
    ))
}

fn mine(events: &[Value]) -> Value {
    let mut json = serde_json::to_value(findings(events, &options()).unwrap()).unwrap();
    let mut accounts = json["accounts"].as_array_mut().unwrap().drain(..);
    accounts.find(|it| it["user"] == ME).unwrap()
}

/// As [`ends`], for an account that may watch what it uses.
fn saved(events: &[Value]) -> [u64; 4] {
    ends(&mine(&watching(events)))
}

/// Low and high, on default flags and then with the preset and stretched Leases.
fn ends(account: &Value) -> [u64; 4] {
    let ends = [
        "default/low",
        "default/high",
        "stretched/low",
        "stretched/high",
    ];
    ends.map(|end| {
        account["saved"]
            .pointer(&format!("/{end}"))
            .unwrap()
            .as_u64()
            .unwrap()
    })
}
