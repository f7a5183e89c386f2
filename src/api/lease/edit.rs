//! Changing a few fields of a Lease, and keeping the rest as it is.

use serde_json::{Map, Value};

use super::{ANNOTATION, DURATION, HOLDER, Mark, RENEW_TIME, SPEC, is_mark};
use crate::api::{
    ResourceVersion, Unreadable,
    media::Encoding,
    protobuf::{
        Envelope, field, {self},
    },
};

/// The fields to replace, each of which must be there already.
#[derive(Clone, Copy, Default)]
pub struct Edit<'a> {
    pub version: Option<ResourceVersion>,
    pub holder: Option<&'a str>,
    pub seconds: Option<u32>,
    pub renewed: Option<&'a [u8]>,
    /// An edit of `seconds` removes the mark that was there, and adds this one.
    pub mark: Option<Mark>,
}

impl Edit<'_> {
    pub fn stretching(mark: Mark) -> Self {
        Self {
            seconds: Some(mark.to),
            mark: Some(mark),
            ..Self::default()
        }
    }

    /// For a body that [`super::Lease::read`] has taken.
    pub fn apply(self, body: &[u8], encoding: Encoding) -> Result<Vec<u8>, Unreadable> {
        match encoding {
            Encoding::Json => self.to_json(body),
            Encoding::Protobuf => self.to_protobuf(body),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    fn to_json(self, body: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let mut tree: Value = serde_json::from_slice(body).map_err(|_| Unreadable)?;
        let version = self.version.map(|version| version.to_string().into());
        let renewed = self
            .renewed
            .map(|time| String::from_utf8_lossy(time).into());
        for (pointer, value) in [
            ("/metadata/resourceVersion", version),
            ("/spec/holderIdentity", self.holder.map(Value::from)),
            ("/spec/leaseDurationSeconds", self.seconds.map(Value::from)),
            ("/spec/renewTime", renewed),
        ] {
            if let Some(value) = value {
                *tree.pointer_mut(pointer).ok_or(Unreadable)? = value;
            }
        }
        if self.seconds.is_some() {
            let metadata = tree.get_mut("metadata").and_then(Value::as_object_mut);
            replace_mark(metadata.ok_or(Unreadable)?, self.mark);
        }
        Ok(format!("{tree}\n").into())
    }

    fn to_protobuf(self, body: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let (envelope, mut message) = (Envelope::open(body)?, Vec::new());
        for part in protobuf::fields(envelope.message) {
            let (part, mut out) = (part?, Vec::new());
            for it in protobuf::fields(part.value) {
                let it = it?;
                match (part.number, it.number) {
                    (field::METADATA, field::RESOURCE_VERSION) if let Some(new) = self.version => {
                        protobuf::put(&mut out, it.number, new.to_string().as_bytes())
                    }
                    (field::METADATA, _) if self.seconds.is_some() && is_mark(&it) => {}
                    (SPEC, HOLDER) if let Some(new) = self.holder => {
                        protobuf::put(&mut out, it.number, new.as_bytes())
                    }
                    (SPEC, DURATION) if let Some(new) = self.seconds => {
                        protobuf::put_number(&mut out, it.number, new.into())
                    }
                    (SPEC, RENEW_TIME) if let Some(new) = self.renewed => {
                        protobuf::put(&mut out, it.number, new)
                    }
                    _ => out.extend_from_slice(it.encoded),
                }
            }
            if part.number == field::METADATA
                && let Some(mark) = self.mark
            {
                let mut entry = Vec::new();
                protobuf::put(&mut entry, field::KEY, ANNOTATION.as_bytes());
                protobuf::put(&mut entry, field::VALUE, mark.to_string().as_bytes());
                protobuf::put(&mut out, field::ANNOTATIONS, &entry);
            }
            protobuf::put(&mut message, part.number, &out);
        }
        let message = &message;
        Ok(Envelope {
            message,
            ..envelope
        }
        .seal())
    }
}

/// Returns the mark that was there.
pub(super) fn replace_mark(metadata: &mut Map<String, Value>, new: Option<Mark>) -> Option<Mark> {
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
    Mark::parse(old?.as_str()?)
}
