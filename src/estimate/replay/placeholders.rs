//! JSON that stands in for the real bodies, of which only digests were kept.
//!
//! Each placeholder is as small as the engine allows. Two are equal exactly where the real bodies
//! are taken to have been equal.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Step;
use crate::{
    api::route::Verb,
    estimate::{history::LastChanges, request::RequestOutcome},
};

/// The state of an object in the fake apiserver.
#[derive(Clone, Copy, Default)]
pub struct ObjectState {
    /// The fake apiserver's resourceVersion, which is unrelated to the real one.
    pub version: u64,
    /// Stands for the object's content.
    pub last_changes: LastChanges,
    pub exists: bool,
    /// Whether the object has a deletionTimestamp.
    pub is_deleting: bool,
}

/// How much of an object a reply or an event shows.
#[derive(Clone, Copy)]
pub enum Content {
    WholeObject,
    MetadataOnly,
}

/// Returns the body of a request on the object `name`. Its one field is named after the digest.
pub fn request(step: &Step<'_>, name: &str) -> String {
    let facts = &step.request.facts;
    let is_tied_to_a_version = match facts.body {
        Some(body) => body.is_tied_to_a_version,
        None => facts.sent_version.is_some(),
    };
    let metadata: Cow<'_, str> = match step.route.verb {
        Verb::Get => return String::new(),
        Verb::Create => format!(r#""name":{}"#, json_string(name)).into(),
        _ if is_tied_to_a_version => r#""resourceVersion":"1""#.into(),
        _ => "".into(),
    };
    // The engine looks in the reply for each value that a request sets. Every placeholder object
    // has the value 1 twice, for this field and for the status, and has no value 2.
    let value = match facts.body {
        Some(body) if body.is_empty_patch => "null",
        Some(body) if body.has_dropped_value => "2",
        _ => "1",
    };
    let status = match facts.body {
        Some(body) if body.sets_status => r#","status":{"value":1}"#,
        _ => "",
    };
    let digest = step.transition.body_digest;
    format!(r#"{{"metadata":{{{metadata}}},"{digest}":{{"value":{value}}}{status}}}"#)
}

/// Returns the `name` and `namespace` members of an object's metadata, for [`object`].
pub fn name_members(namespace: &str, name: &str) -> String {
    format!(
        r#""name":{},"namespace":{}"#,
        json_string(name),
        json_string(namespace)
    )
}

/// Returns an object whose `generation` and `status` are the ids of their last changes.
pub fn object(name_members: &str, state: &ObjectState, content: Content) -> String {
    let version = state.version;
    let main = state.last_changes.main;
    let status = state.last_changes.status;
    let deleting = if state.is_deleting {
        r#","deletionTimestamp":"""#
    } else {
        ""
    };
    let metadata = format_args!(
        r#""metadata":{{{name_members},"resourceVersion":"{version}","generation":{main}{deleting}}}"#
    );
    match content {
        Content::WholeObject => {
            format!(r#"{{"kind":"K","apiVersion":"v",{metadata},"value":[1,1],"status":{status}}}"#)
        }
        Content::MetadataOnly => format!(
            r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1",{metadata}}}"#
        ),
    }
}

/// Returns a list of whole objects that has no items.
pub fn empty_list(version: u64) -> String {
    list("K", version, &[])
}

/// Returns a list of objects that were made with [`Content::MetadataOnly`].
pub fn metadata_list(version: u64, items: &[String]) -> String {
    list("PartialObjectMetadata", version, items)
}

fn list(kind: &str, version: u64, items: &[String]) -> String {
    let items = items.join(",");
    format!(
        r#"{{"kind":"{kind}List","metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#
    )
}

/// Returns the watch event for an object that has just reached `state`.
pub fn watch_event(name_members: &str, state: &ObjectState, content: Content) -> String {
    let event_type = if state.exists { "MODIFIED" } else { "DELETED" };
    let object = object(name_members, state, content);
    format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n")
}

/// Returns a watch's bookmark event.
pub fn bookmark(version: u64) -> String {
    let object = format_args!(r#"{{"metadata":{{"resourceVersion":"{version}"}}}}"#);
    format!("{{\"type\":\"BOOKMARK\",\"object\":{object}}}\n")
}

/// Returns a rules review that allows every request, or every request but a watch.
pub fn rules_review(may_watch: bool) -> String {
    let verbs: &[&str] = if may_watch {
        &[
            "get", "list", "create", "update", "patch", "delete", "watch",
        ]
    } else {
        &["get", "list", "create", "update", "patch", "delete"]
    };
    let status = json!({
        "incomplete": false,
        "resourceRules": [{"verbs": verbs, "apiGroups": ["*"], "resources": ["*"]}],
        "nonResourceRules": [{"verbs": verbs, "nonResourceURLs": ["*"]}],
    });
    json!({"status": status}).to_string()
}

/// Returns the body of the reply to a failed request on the object `name`.
pub fn failure(step: &Step<'_>, name: &str) -> Vec<u8> {
    let resource = step.route.resource;
    let (reason, message) = match step.request.facts.outcome {
        RequestOutcome::NotFound => ("NotFound", format!("{resource} \"{name}\" not found")),
        RequestOutcome::AlreadyExists => (
            "AlreadyExists",
            format!("{resource} \"{name}\" already exists"),
        ),
        RequestOutcome::NotServed => return b"404 page not found".into(),
        _ => ("", String::new()),
    };
    json!({"kind": "Status", "reason": reason, "message": message})
        .to_string()
        .into()
}

fn json_string(text: &str) -> String {
    Value::from(text).to_string()
}
