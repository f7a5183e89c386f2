//! Decoding a watch into events.
//!
//! An event has a type and an object. The object is written just as a reply would hold it:
//!
//! ```text
//! JSON       {"type":"ADDED","object":{…}} newline
//! protobuf   length { 1: type, 2: { 1: the object in its envelope } }
//! ```
//!
//! A [`EventDecoder`] cuts the stream into [`Frame`]s, and [`Frame::event`] reads one as an [`Event`].

use super::{
    ResourceVersion, Unreadable,
    frames::{Frames, LENGTH_PREFIX},
    json::{self, Members},
    media::Encoding,
    object::{ExpectedForm, ReplyObjects},
    protobuf::{Envelope, field, find},
};

// The protobuf field numbers of an event, and of the `RawExtension` that wraps its object.
const EVENT_TYPE: u64 = 1;
const EVENT_OBJECT: u64 = 2;
const EXTENSION_RAW: u64 = 1;

/// An event's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Added,
    Modified,
    /// The object was deleted, or no longer matches the watch's selector.
    Deleted,
    /// Nothing has changed. The event only gives a version to resume from.
    Bookmark,
    /// The watch has failed. The event holds a `Status`, such as 410 for a version that is too old.
    Error,
}

impl EventKind {
    fn parse(name: &[u8]) -> Result<Self, Unreadable> {
        match name {
            b"ADDED" => Ok(Self::Added),
            b"MODIFIED" => Ok(Self::Modified),
            b"DELETED" => Ok(Self::Deleted),
            b"BOOKMARK" => Ok(Self::Bookmark),
            b"ERROR" => Ok(Self::Error),
            _ => Err(Unreadable),
        }
    }
}

/// Cuts the body of one watch into frames, however the network has cut it into chunks.
pub struct EventDecoder {
    frames: Frames,
    encoding: Encoding,
    expected_form: ExpectedForm,
}

impl EventDecoder {
    /// For a watch whose body is in `encoding`, and not compressed.
    pub fn new(encoding: Encoding, expected_form: ExpectedForm) -> Self {
        Self {
            frames: Frames::new(encoding),
            encoding,
            expected_form,
        }
    }

    /// Calls `emit` with each frame that `chunk` completes.
    ///
    /// After an error the position in the stream is lost, and nothing more may be fed.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(Frame<'_>) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        self.frames.feed(chunk, |bytes| {
            emit(Frame {
                bytes,
                encoding: self.encoding,
                expected_form: self.expected_form,
            })
        })
    }

    /// The bytes that are kept of the unfinished frame. Empty between two frames.
    pub fn partial(&self) -> &[u8] {
        self.frames.partial()
    }

    /// The bytes of memory that are kept between two chunks.
    pub fn held(&self) -> usize {
        self.frames.held()
    }

    /// Drops the unfinished frame to free memory, and goes on with the next frame. Returns `false`
    /// if there was nothing to free.
    pub fn skip(&mut self) -> bool {
        self.frames.skip()
    }

    /// Whether the next bytes belong to a frame that was dropped.
    pub fn is_skipping(&self) -> bool {
        self.frames.is_skipping()
    }

    /// The unfinished frame, if it is a whole JSON event that lacks only its newline.
    ///
    /// A client with a streaming JSON decoder acts on such an event without waiting.
    pub fn unterminated(&self) -> Option<Frame<'_>> {
        Some(Frame {
            bytes: self.frames.unterminated()?,
            encoding: self.encoding,
            expected_form: self.expected_form,
        })
    }
}

/// The bytes of one event. They are not read yet, since many events are only passed on.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// The event with its newline or its length prefix.
    pub bytes: &'a [u8],
    pub encoding: Encoding,
    expected_form: ExpectedForm,
}

impl<'a> Frame<'a> {
    /// Reads the event's type, and finds its object.
    pub fn event(self) -> Result<Event<'a>, Unreadable> {
        match self.encoding {
            Encoding::Json => self.json_event(),
            Encoding::Protobuf => self.protobuf_event(),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    fn json_event(self) -> Result<Event<'a>, Unreadable> {
        let [b'"', kind @ .., b'"'] = json::value(Members::require(self.bytes, b"type")?)? else {
            return Err(Unreadable);
        };
        Ok(Event {
            kind: EventKind::parse(kind)?,
            encoding: self.encoding,
            expected_form: self.expected_form,
            object: Members::require(self.bytes, b"object")?,
        })
    }

    fn protobuf_event(self) -> Result<Event<'a>, Unreadable> {
        let message = self.bytes.get(LENGTH_PREFIX..).ok_or(Unreadable)?;
        Ok(Event {
            kind: EventKind::parse(find(message, EVENT_TYPE)?)?,
            encoding: self.encoding,
            expected_form: self.expected_form,
            object: find(find(message, EVENT_OBJECT)?, EXTENSION_RAW)?,
        })
    }
}

/// One watch event, whose object is read only when it is asked for.
pub struct Event<'a> {
    pub kind: EventKind,
    encoding: Encoding,
    expected_form: ExpectedForm,
    /// In JSON, this runs on past the object's end.
    object: &'a [u8],
}

impl<'a> Event<'a> {
    /// The objects that have changed. A bookmark or an error gives a table with no rows.
    pub fn shown(&self) -> Result<ReplyObjects<'a>, Unreadable> {
        match self.kind {
            EventKind::Added | EventKind::Modified | EventKind::Deleted => {
                ReplyObjects::read(self.object, self.encoding, &self.expected_form)
            }
            EventKind::Bookmark | EventKind::Error => Ok(ReplyObjects::Table(Vec::new())),
        }
    }

    /// The event's object as a reply would hold it, and its encoding. `None` if it is cut off.
    pub fn body(&self) -> Option<(&'a [u8], Encoding)> {
        let body = match self.encoding {
            Encoding::Json => json::value(self.object).ok()?,
            Encoding::Protobuf | Encoding::Yaml => self.object,
        };
        Some((body, self.encoding))
    }

    /// The version from which a watch would resume after this event.
    pub fn version(&self) -> Result<ResourceVersion, Unreadable> {
        if self.encoding == Encoding::Protobuf {
            let metadata = find(Envelope::open(self.object)?.message, field::METADATA)?;
            return ResourceVersion::parse(find(metadata, field::RESOURCE_VERSION)?);
        }
        let metadata = Members::require(self.object, b"metadata")?;
        let version = json::string_member(metadata, b"resourceVersion")?.ok_or(Unreadable)?;
        ResourceVersion::parse(version.as_bytes())
    }
}
