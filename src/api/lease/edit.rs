//! Changing a few fields of a Lease, and keeping the rest as it is.
//!
//! A PUT replaces the whole Lease, so an edited body must keep even the fields that are not known
//! here.

use serde_json::Value;

use super::{DURATION, HOLDER, RENEW_TIME, SPEC, StretchAnnotation, annotation};
use crate::api::{
    ResourceVersion, Unreadable,
    media::Encoding,
    protobuf::{Envelope, field, fields, put, put_number},
};

/// New values for some fields of a Lease. `None` keeps a field as it is.
///
/// Apart from the annotation, the Lease must already have each field that is replaced.
#[derive(Clone, Copy, Default)]
pub struct Edit<'a> {
    /// `metadata.resourceVersion`.
    pub version: Option<ResourceVersion>,
    /// `holderIdentity`.
    pub holder: Option<&'a str>,
    /// `leaseDurationSeconds`. Setting it also removes the annotation of an earlier stretch.
    pub seconds: Option<u32>,
    /// `renewTime`, as the Lease's encoding spells it.
    pub renewed: Option<&'a [u8]>,
    /// The annotation of a stretch to add. Set it only together with `seconds`.
    pub annotation: Option<StretchAnnotation>,
}

impl Edit<'_> {
    /// The edit that stretches a Lease to `annotation.to` seconds, and annotates it.
    pub fn stretching(annotation: StretchAnnotation) -> Self {
        Self {
            seconds: Some(annotation.to),
            annotation: Some(annotation),
            ..Self::default()
        }
    }

    /// Returns the edited copy of `body`, which [`Lease::read`](super::Lease::read) must accept.
    pub fn apply(self, body: &[u8], encoding: Encoding) -> Result<Vec<u8>, Unreadable> {
        match encoding {
            Encoding::Json => self.apply_to_json(body),
            Encoding::Protobuf => self.apply_to_protobuf(body),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    fn apply_to_json(self, body: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let mut tree: Value = serde_json::from_slice(body).map_err(|_| Unreadable)?;
        if let Some(version) = self.version {
            replace(&mut tree, "/metadata/resourceVersion", version.to_string())?;
        }
        if let Some(holder) = self.holder {
            replace(&mut tree, "/spec/holderIdentity", holder)?;
        }
        if let Some(time) = self.renewed {
            replace(&mut tree, "/spec/renewTime", String::from_utf8_lossy(time))?;
        }
        if let Some(seconds) = self.seconds {
            replace(&mut tree, "/spec/leaseDurationSeconds", seconds)?;
            let Some(Value::Object(metadata)) = tree.get_mut("metadata") else {
                return Err(Unreadable);
            };
            annotation::replace_in_json(metadata, self.annotation);
        }
        Ok(format!("{tree}\n").into_bytes())
    }

    fn apply_to_protobuf(self, body: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let envelope = Envelope::open(body)?;
        let mut message = Vec::new();
        for part in fields(envelope.message) {
            let part = part?;
            match part.number {
                field::METADATA => put(&mut message, part.number, &self.edit_metadata(part.value)?),
                SPEC => put(&mut message, part.number, &self.edit_spec(part.value)?),
                _ => message.extend_from_slice(part.encoded),
            }
        }
        let edited = Envelope {
            message: &message,
            ..envelope
        };
        Ok(edited.seal())
    }

    fn edit_metadata(self, metadata: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let mut out = Vec::new();
        for member in fields(metadata) {
            let member = member?;
            match member.number {
                field::RESOURCE_VERSION if let Some(version) = self.version => {
                    put(&mut out, member.number, version.to_string().as_bytes());
                }
                // The old annotation is about the old duration.
                field::ANNOTATIONS
                    if self.seconds.is_some() && annotation::is_annotation(&member) => {}
                _ => out.extend_from_slice(member.encoded),
            }
        }
        if let Some(annotation) = self.annotation {
            annotation::put_annotation(&mut out, annotation);
        }
        Ok(out)
    }

    fn edit_spec(self, spec: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let mut out = Vec::new();
        for member in fields(spec) {
            let member = member?;
            match member.number {
                HOLDER if let Some(holder) = self.holder => {
                    put(&mut out, HOLDER, holder.as_bytes())
                }
                DURATION if let Some(seconds) = self.seconds => {
                    put_number(&mut out, DURATION, seconds.into());
                }
                RENEW_TIME if let Some(time) = self.renewed => put(&mut out, RENEW_TIME, time),
                _ => out.extend_from_slice(member.encoded),
            }
        }
        Ok(out)
    }
}

/// Replaces the value at a JSON pointer. Fails if there is none.
fn replace(tree: &mut Value, pointer: &str, value: impl Into<Value>) -> Result<(), Unreadable> {
    let target = tree.pointer_mut(pointer).ok_or(Unreadable)?;
    *target = value.into();
    Ok(())
}
