//! One watch event.

use super::{
    Unreadable, Version,
    frames::LENGTH_PREFIX,
    json::{self, Members},
    media::Encoding,
    object::{Origin, Shown},
    parse_version,
    protobuf::{Envelope, field, find},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Added,
    Modified,
    /// Also what leaving a label selector looks like.
    Deleted,
    Bookmark,
    Error,
}

pub struct Event<'a> {
    pub kind: EventKind,
    encoding: Encoding,
    object: &'a [u8],
}

impl<'a> Event<'a> {
    /// `frame` is as [`Frames`](super::frames::Frames) emits it.
    pub fn read(frame: &'a [u8], encoding: Encoding) -> Result<Self, Unreadable> {
        let (kind, object) = match encoding {
            Encoding::Json => {
                let member = |name| Members::find(frame, name)?.ok_or(Unreadable);
                let [b'"', kind @ .., b'"'] = json::value(member(b"type")?)? else {
                    return Err(Unreadable);
                };
                (kind, member(b"object")?)
            }
            Encoding::Protobuf => {
                let message = frame.get(LENGTH_PREFIX..).ok_or(Unreadable)?;
                (find(message, 1)?, find(find(message, 2)?, 1)?)
            }
            Encoding::Yaml => return Err(Unreadable),
        };
        let kind = match kind {
            b"ADDED" => EventKind::Added,
            b"MODIFIED" => EventKind::Modified,
            b"DELETED" => EventKind::Deleted,
            b"BOOKMARK" => EventKind::Bookmark,
            b"ERROR" => EventKind::Error,
            _ => return Err(Unreadable),
        };
        Ok(Self {
            kind,
            encoding,
            object,
        })
    }

    /// What changed. A bookmark and an error show nothing.
    pub fn shown(&self, origin: &Origin) -> Result<Shown<'a>, Unreadable> {
        match self.kind {
            EventKind::Bookmark | EventKind::Error => Ok(Shown::Table(Vec::new())),
            _ => Shown::read(self.object, self.encoding, origin),
        }
    }

    /// Where a watch would resume after this event.
    pub fn version(&self) -> Result<Version, Unreadable> {
        if self.encoding == Encoding::Protobuf {
            let metadata = find(Envelope::open(self.object)?.message, field::METADATA)?;
            return parse_version(find(metadata, field::RESOURCE_VERSION)?);
        }
        let metadata = Members::find(self.object, b"metadata")?.ok_or(Unreadable)?;
        let version = Members::find(metadata, b"resourceVersion")?.ok_or(Unreadable)?;
        parse_version(json::string(json::value(version)?)?.as_bytes())
    }
}
