//! A protobuf object as a tree to compare. Without a schema, most fields have only a number.
//!
//! Only fields that are known to be messages are opened. A string can pass for a message, and
//! its field numbers would then give away a part of its value.

use serde_json::{Map, Value};

use crate::api::{
    Unreadable,
    protobuf::{Envelope, field, fields, find, find_text},
};

/// What is known of a field.
enum Known {
    Opaque(&'static str),
    /// A map with strings as keys.
    Map(&'static str),
    Message(&'static str, Schema),
    Nothing,
}

type Schema = fn(u64) -> Known;

pub fn outline(body: &[u8]) -> Result<Value, Unreadable> {
    let envelope = Envelope::open(body)?;
    let group = envelope.api_version.split_once('/').unwrap_or_default().0;
    let schema: Schema = match (group, envelope.kind) {
        ("", "ConfigMap" | "Secret") => with_data,
        ("apps", "ControllerRevision") => any_kind,
        ("apps" | "autoscaling" | "batch" | "coordination.k8s.io" | "policy", _)
        | ("networking.k8s.io", "Ingress" | "NetworkPolicy")
        | ("", "Namespace" | "Node" | "Pod" | "Service")
        | ("", "PersistentVolume" | "PersistentVolumeClaim") => with_spec,
        _ => any_kind,
    };
    message(envelope.message, schema)
}

fn any_kind(number: u64) -> Known {
    match number {
        field::METADATA => Known::Message("metadata", metadata),
        _ => Known::Nothing,
    }
}

fn with_data(number: u64) -> Known {
    match number {
        2 => Known::Map("data"),
        _ => any_kind(number),
    }
}

fn with_spec(number: u64) -> Known {
    match number {
        2 => Known::Message("spec", |_| Known::Nothing),
        field::STATUS => Known::Message("status", |_| Known::Nothing),
        _ => any_kind(number),
    }
}

fn metadata(number: u64) -> Known {
    match number {
        field::RESOURCE_VERSION => Known::Opaque("resourceVersion"),
        7 => Known::Opaque("generation"),
        field::LABELS => Known::Map("labels"),
        12 => Known::Map("annotations"),
        13 => Known::Opaque("ownerReferences"),
        14 => Known::Opaque("finalizers"),
        field::MANAGED_FIELDS => Known::Opaque("managedFields"),
        _ => Known::Nothing,
    }
}

fn message(bytes: &[u8], schema: Schema) -> Result<Value, Unreadable> {
    let mut tree = Value::Object(Map::new());
    for member in fields(bytes) {
        let member = member?;
        let (place, value) = match schema(member.number) {
            Known::Message(name, schema) => {
                tree[name] = message(member.value, schema)?;
                continue;
            }
            Known::Map(name) => (
                &mut tree[name][find_text(member.value, 1)?],
                find(member.value, 2)?,
            ),
            Known::Opaque(name) => (&mut tree[name], member.value),
            Known::Nothing => (&mut tree[format!("#{}", member.number)], member.value),
        };
        // Any field may be repeated.
        let digest = blake3::hash(value).to_hex()[..16].into();
        match place {
            Value::Array(elements) => elements.push(digest),
            _ => *place = Value::Array(vec![digest]),
        }
    }
    Ok(tree)
}
