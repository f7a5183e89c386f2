//! Stand-ins for bodies: as small as the engine allows, and equal just where the real ones were.

use std::{borrow::Cow, rc::Rc};

use http::{HeaderMap, HeaderName, HeaderValue, header};
use serde_json::json;

use super::{Step, cluster::State};
use crate::{
    api::{media, route::Verb},
    estimate::request::Outcome,
};

#[derive(Clone, Copy)]
pub enum Kind {
    Json,
    Patch,
    Protobuf,
    Immutable,
    /// A request that hopes for a 304.
    Conditional,
}

#[derive(Clone)]
pub struct Headers(Rc<[HeaderMap; 5]>);

impl Headers {
    pub fn new() -> Self {
        let one = |name: HeaderName, value| {
            HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
        };
        Self(Rc::new([
            one(header::CONTENT_TYPE, media::JSON),
            // The log does not tell the sort of patch, and the engine treats this one as most.
            one(header::CONTENT_TYPE, "application/apply-patch+yaml"),
            one(header::CONTENT_TYPE, "application/vnd.kubernetes.protobuf"),
            one(header::CACHE_CONTROL, "immutable"),
            one(header::IF_NONE_MATCH, "\"\""),
        ]))
    }

    pub fn of(&self, kind: Kind) -> &HeaderMap {
        &self.0[kind as usize]
    }
}

/// As a JSON string.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn request(step: &Step<'_>, name: &str) -> String {
    let (facts, digest) = (&step.request.facts, step.passage.body);
    let is_tied = facts
        .body
        .map_or(facts.sent_version.is_some(), |it| it.is_tied_to_a_version);
    let status = facts.body.is_some_and(|it| it.sets_status);
    let metadata: Cow<'_, str> = match step.route.verb {
        Verb::Get => return String::new(),
        Verb::Create => format!(r#""name":{}"#, quoted(name)).into(),
        _ if is_tied => r#""resourceVersion":"1""#.into(),
        _ => "".into(),
    };
    let status = if status {
        r#","status":{"value":1}"#
    } else {
        ""
    };
    // Every object has the value 1, for this field and for the status.
    let value = match facts.body {
        Some(body) if body.is_empty => "null",
        Some(body) if body.is_filled_in => "2",
        _ => "1",
    };
    format!(r#"{{"metadata":{{{metadata}}},"{digest}":{{"value":{value}}}{status}}}"#)
}

/// `names` is what [`names`] gives.
pub fn object(names: &str, state: &State, is_whole: bool) -> String {
    let State { version, marks, .. } = state;
    let deleting = if state.is_deleting {
        r#","deletionTimestamp":"""#
    } else {
        ""
    };
    let (main, status) = (marks.main, marks.status);
    let metadata = format_args!(
        r#""metadata":{{{names},"resourceVersion":"{version}","generation":{main}{deleting}}}"#
    );
    match is_whole {
        true => {
            format!(r#"{{"kind":"K","apiVersion":"v",{metadata},"value":[1,1],"status":{status}}}"#)
        }
        false => format!(
            r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1",{metadata}}}"#
        ),
    }
}

pub fn bookmark(version: u64) -> String {
    let object = format_args!(r#"{{"metadata":{{"resourceVersion":"{version}"}}}}"#);
    format!("{{\"type\":\"BOOKMARK\",\"object\":{object}}}\n")
}

/// A rules review that allows every request, or every one but a watch.
pub fn review(may_watch: bool) -> String {
    let verbs = [
        "get", "list", "create", "update", "patch", "delete", "watch",
    ];
    let verbs = &verbs[..verbs.len() - usize::from(!may_watch)];
    let status = json!({
        "incomplete": false,
        "resourceRules": [{"verbs": verbs, "apiGroups": ["*"], "resources": ["*"]}],
        "nonResourceRules": [{"verbs": verbs, "nonResourceURLs": ["*"]}],
    });
    json!({"status": status}).to_string()
}

pub fn names(namespace: &str, name: &str) -> String {
    format!(
        r#""name":{},"namespace":{}"#,
        quoted(name),
        quoted(namespace)
    )
}

pub fn list(kind: &str, version: u64, items: &[String]) -> String {
    let items = items.join(",");
    format!(
        r#"{{"kind":"{kind}List","metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#
    )
}

pub fn failure(step: &Step<'_>, name: &str) -> Vec<u8> {
    let resource = step.route.resource;
    let (reason, message) = match step.request.facts.outcome {
        Outcome::Absent => ("NotFound", format!("{resource} \"{name}\" not found")),
        Outcome::Exists => (
            "AlreadyExists",
            format!("{resource} \"{name}\" already exists"),
        ),
        Outcome::Unserved => return b"404 page not found".into(),
        _ => ("", String::new()),
    };
    json!({"kind": "Status", "reason": reason, "message": message})
        .to_string()
        .into()
}
