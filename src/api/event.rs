//! Decoding a watch, for every reader of one.

use super::{
    ResourceVersion, Unreadable,
    frames::{Frames, LENGTH_PREFIX},
    json::{
        Members, {self},
    },
    media::Encoding,
    object::{Origin, Shown},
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

pub struct Decoder {
    frames: Frames,
    encoding: Encoding,
    origin: Origin,
}

/// An event that is not read yet, since many are only passed on.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// With its newline or length prefix.
    pub bytes: &'a [u8],
    pub encoding: Encoding,
    origin: Origin,
}

impl Decoder {
    pub fn new(encoding: Encoding, origin: Origin) -> Self {
        Self {
            frames: Frames::new(encoding),
            encoding,
            origin,
        }
    }

    /// Emits each frame that `chunk` completes. After an error the stream's position is lost.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(Frame<'_>) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let (encoding, origin) = (self.encoding, self.origin);
        self.frames.feed(chunk, |bytes| {
            emit(Frame {
                bytes,
                encoding,
                origin,
            })
        })
    }

    /// The bytes that are not a frame yet.
    pub fn partial(&self) -> &[u8] {
        self.frames.partial()
    }

    /// The memory that it keeps between two chunks.
    pub fn held(&self) -> usize {
        self.frames.held()
    }

    /// Lets go of the unfinished event, and goes on with the next. `false` if there is none.
    pub fn skip(&mut self) -> bool {
        self.frames.skip()
    }

    /// Whether the next bytes belong to an event that was let go.
    pub fn is_skipping(&self) -> bool {
        self.frames.is_skipping()
    }

    /// A JSON event that lacks only its newline. A streaming decoder acts on it already.
    pub fn unterminated(&self) -> Option<Frame<'_>> {
        Some(Frame {
            bytes: self.frames.unterminated()?,
            encoding: self.encoding,
            origin: self.origin,
        })
    }
}

pub struct Event<'a> {
    pub kind: EventKind,
    encoding: Encoding,
    origin: Origin,
    object: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn event(self) -> Result<Event<'a>, Unreadable> {
        let (frame, encoding) = (self.bytes, self.encoding);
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
        Ok(Event {
            kind,
            encoding,
            origin: self.origin,
            object,
        })
    }
}

impl<'a> Event<'a> {
    /// What changed. A bookmark and an error show nothing.
    pub fn shown(&self) -> Result<Shown<'a>, Unreadable> {
        match self.kind {
            EventKind::Bookmark | EventKind::Error => Ok(Shown::Table(Vec::new())),
            _ => Shown::read(self.object, self.encoding, &self.origin),
        }
    }

    /// The object, as a reply would hold it.
    pub fn body(&self) -> Option<(&'a [u8], Encoding)> {
        let body = match self.encoding {
            Encoding::Json => json::value(self.object).ok()?,
            _ => self.object,
        };
        Some((body, self.encoding))
    }

    /// Where a watch would resume after this event.
    pub fn version(&self) -> Result<ResourceVersion, Unreadable> {
        if self.encoding == Encoding::Protobuf {
            let metadata = find(Envelope::open(self.object)?.message, field::METADATA)?;
            return ResourceVersion::parse(find(metadata, field::RESOURCE_VERSION)?);
        }
        let metadata = Members::find(self.object, b"metadata")?.ok_or(Unreadable)?;
        let version = Members::find(metadata, b"resourceVersion")?.ok_or(Unreadable)?;
        ResourceVersion::parse(json::string(json::value(version)?)?.as_bytes())
    }
}
