//! The annotation which records, on a stored Lease, that a proxy has stretched it.
//!
//! A client without the sidecar keeps annotations that it does not know, even when it writes its
//! own duration. So the annotation counts only while the Lease has the duration that it names.

use std::fmt;

use serde_json::{Map, Value};

use super::ANNOTATION;
use crate::api::protobuf::{Field, field, find_text, put};

/// The annotation's value, which is stored as `from=15 to=135`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StretchAnnotation {
    /// The duration that the holder asked for, in seconds.
    pub from: u32,
    /// The longer duration that the proxy stored, in seconds.
    pub to: u32,
}

impl StretchAnnotation {
    /// Reads the annotation's value. `None` if it is malformed, or does not lengthen a duration.
    pub fn parse(text: &str) -> Option<Self> {
        let (from, to) = text.strip_prefix("from=")?.split_once(" to=")?;
        let from = from.parse().ok()?;
        let to = to.parse().ok()?;
        (0 < from && from < to).then_some(Self { from, to })
    }
}

impl fmt::Display for StretchAnnotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from={} to={}", self.from, self.to)
    }
}

/// Removes the annotation from JSON metadata, adds `new` if given, and returns the old one.
///
/// An empty `annotations` is removed too, so that unmarking a Lease gives back the original.
pub(super) fn replace_in_json(
    metadata: &mut Map<String, Value>,
    new: Option<StretchAnnotation>,
) -> Option<StretchAnnotation> {
    let mut annotations = match metadata.remove("annotations") {
        Some(Value::Object(annotations)) => annotations,
        _ => Map::new(),
    };
    let old = annotations.remove(ANNOTATION);
    if let Some(new) = new {
        annotations.insert(ANNOTATION.into(), new.to_string().into());
    }
    if !annotations.is_empty() {
        metadata.insert("annotations".into(), annotations.into());
    }
    StretchAnnotation::parse(old?.as_str()?)
}

/// Whether this field of protobuf metadata is the annotation.
pub(super) fn is_annotation(member: &Field<'_>) -> bool {
    member.number == field::ANNOTATIONS && find_text(member.value, field::KEY) == Ok(ANNOTATION)
}

/// Appends the annotation to protobuf metadata.
pub(super) fn put_annotation(metadata: &mut Vec<u8>, annotation: StretchAnnotation) {
    let mut entry = Vec::new();
    put(&mut entry, field::KEY, ANNOTATION.as_bytes());
    put(&mut entry, field::VALUE, annotation.to_string().as_bytes());
    put(metadata, field::ANNOTATIONS, &entry);
}
