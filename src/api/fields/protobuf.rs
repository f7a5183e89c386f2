//! Turning a protobuf object into a tree that can be compared with another.
//!
//! The proxy has no schemas, so it knows the names of a few fields, and the rest by their numbers.
//! Only fields that are known to be messages are opened. A string can pass for a message, and its
//! field numbers would then give away a part of its value.

use serde_json::{Map, Value};

use crate::api::{
    Unreadable,
    protobuf::{Envelope, field, fields, find, find_text},
};

/// The field number of `data` in a ConfigMap or a Secret.
const DATA: u64 = 2;
/// The field number of `webhooks` in a webhook configuration.
const WEBHOOKS: u64 = 2;

/// What is known of a field: its name, and how far it can be opened.
enum FieldType {
    /// The field is compared as a whole.
    Opaque(&'static str),
    /// A map with strings as keys.
    Map(&'static str),
    Message(&'static str, Schema),
    /// The field is compared as a whole, and called `#` and its number.
    Unknown,
}

/// Says what is known of each field of a message, by the field's number.
type Schema = fn(u64) -> FieldType;

/// The object in `body` as a JSON tree. Each leaf is a list, with a digest for each time that the
/// field occurs.
pub fn digest_tree(body: &[u8]) -> Result<Value, Unreadable> {
    let envelope = Envelope::open(body)?;
    let group = match envelope.api_version.split_once('/') {
        Some((group, _version)) => group,
        None => "",
    };
    message_tree(envelope.message, schema_of(group, envelope.kind))
}

fn schema_of(group: &str, kind: &str) -> Schema {
    match (group, kind) {
        ("", "ConfigMap" | "Secret") => kind_with_data,
        // Unlike the other kinds in its group, it has no spec.
        ("apps", "ControllerRevision") => any_kind,
        ("admissionregistration.k8s.io", _) if kind.ends_with("WebhookConfiguration") => {
            kind_with_webhooks
        }
        ("apps" | "autoscaling" | "batch" | "coordination.k8s.io" | "policy", _)
        | ("networking.k8s.io", "Ingress" | "NetworkPolicy")
        | ("", "Namespace" | "Node" | "Pod" | "Service")
        | ("", "PersistentVolume" | "PersistentVolumeClaim") => kind_with_spec,
        _ => any_kind,
    }
}

fn any_kind(number: u64) -> FieldType {
    match number {
        field::METADATA => FieldType::Message("metadata", object_meta),
        _ => FieldType::Unknown,
    }
}

fn kind_with_data(number: u64) -> FieldType {
    match number {
        DATA => FieldType::Map("data"),
        _ => any_kind(number),
    }
}

fn kind_with_webhooks(number: u64) -> FieldType {
    match number {
        WEBHOOKS => FieldType::Opaque("webhooks"),
        _ => any_kind(number),
    }
}

fn kind_with_spec(number: u64) -> FieldType {
    match number {
        field::SPEC => FieldType::Message("spec", unknown_message),
        field::STATUS => FieldType::Message("status", unknown_message),
        _ => any_kind(number),
    }
}

fn object_meta(number: u64) -> FieldType {
    match number {
        field::RESOURCE_VERSION => FieldType::Opaque("resourceVersion"),
        field::GENERATION => FieldType::Opaque("generation"),
        field::LABELS => FieldType::Map("labels"),
        field::ANNOTATIONS => FieldType::Map("annotations"),
        field::OWNER_REFERENCES => FieldType::Opaque("ownerReferences"),
        field::FINALIZERS => FieldType::Opaque("finalizers"),
        field::MANAGED_FIELDS => FieldType::Opaque("managedFields"),
        _ => FieldType::Unknown,
    }
}

fn unknown_message(_number: u64) -> FieldType {
    FieldType::Unknown
}

fn message_tree(message: &[u8], schema: Schema) -> Result<Value, Unreadable> {
    let mut tree = Value::Object(Map::new());
    for field in fields(message) {
        let field = field?;
        match schema(field.number) {
            FieldType::Message(name, schema) => tree[name] = message_tree(field.value, schema)?,
            FieldType::Map(name) => {
                let key = find_text(field.value, field::KEY)?;
                push_digest(&mut tree[name][key], find(field.value, field::VALUE)?);
            }
            FieldType::Opaque(name) => push_digest(&mut tree[name], field.value),
            FieldType::Unknown => push_digest(&mut tree[format!("#{}", field.number)], field.value),
        }
    }
    Ok(tree)
}

/// Adds the digest of `value` to a leaf. The leaf is a list, because any field may be repeated.
fn push_digest(leaf: &mut Value, value: &[u8]) {
    let digest = Value::from(&blake3::hash(value).to_hex()[..16]);
    match leaf {
        Value::Array(digests) => digests.push(digest),
        _ => *leaf = Value::Array(vec![digest]),
    }
}
