//! One object, as a reply, a list or a watch shows it. Each fact is read only when asked for.

mod digest;
mod form;
mod json;
mod protobuf;

use std::{borrow::Cow, hash::BuildHasher};

pub use digest::{Difference, Digest, Digests};
pub use form::{Form, Origin, Shape};

use super::{ResourceVersion, Unreadable, media::Encoding, selector::Labels};

const META_GROUP: &str = "meta.k8s.io/";
const METADATA_TYPE: (&str, &str) = ("meta.k8s.io/v1", "PartialObjectMetadata");

#[derive(Clone, Copy, Debug)]
pub struct Revision {
    pub version: ResourceVersion,
    /// It has a `deletionTimestamp`.
    pub deleting: bool,
}

#[derive(Debug)]
pub struct Manager {
    pub name: String,
    pub is_of_status: bool,
    /// Through `/status` it can also set annotations, as the Deployment controller does.
    pub owns_metadata: bool,
    /// In seconds since 1970.
    pub written_at: u64,
    /// Of its whole entry.
    pub digest: u32,
}

impl Manager {
    /// Both encodings spell the owned fields as JSON.
    fn new(name: &str, subresource: &[u8], written_at: u64, entry: &[u8]) -> Self {
        let is_of_status = subresource == b"status";
        Self {
            name: name.into(),
            is_of_status,
            owns_metadata: is_of_status && memchr::memmem::find(entry, b"f:metadata").is_some(),
            written_at,
            digest: foldhash::quality::FixedState::default().hash_one(entry) as u32,
        }
    }
}

/// The bytes that facts are read from.
#[derive(Clone, Copy, Debug)]
enum Content<'a> {
    Json(json::Content<'a>),
    Protobuf(protobuf::Content<'a>),
}

/// Whether, and how, the object can be sent again as a reply.
#[derive(Clone, Copy, Debug)]
enum Wire<'a> {
    /// A list item lacks its type.
    Incomplete,
    /// The JSON content, on a line of its own.
    Line,
    Exactly(&'a [u8]),
}

#[derive(Clone, Debug)]
pub struct Object<'a> {
    pub name: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub form: Form,
    content: Content<'a>,
    wire: Wire<'a>,
}

/// What a reply or a watch event holds.
#[derive(Debug)]
pub enum Shown<'a> {
    Object(Object<'a>),
    Table(Vec<Object<'a>>),
}

impl<'a> Shown<'a> {
    pub fn read(bytes: &'a [u8], encoding: Encoding, origin: &Origin) -> Result<Self, Unreadable> {
        match encoding {
            Encoding::Json => json::shown(bytes, origin),
            Encoding::Protobuf => protobuf::enveloped(bytes, origin).map(Self::Object),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    pub fn objects(&self) -> &[Object<'a>] {
        match self {
            Self::Object(object) => std::slice::from_ref(object),
            Self::Table(rows) => rows,
        }
    }
}

impl<'a> Object<'a> {
    /// A list's item. `shape` is what the list's own kind implies.
    pub fn item(
        bytes: &'a [u8],
        encoding: Encoding,
        shape: Shape,
        origin: &Origin,
    ) -> Result<Self, Unreadable> {
        match encoding {
            Encoding::Json => json::item(bytes, shape, origin),
            Encoding::Protobuf => protobuf::message(bytes, shape, origin),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    /// The object in a table's row.
    pub fn row(row: &'a [u8], origin: &Origin) -> Result<Self, Unreadable> {
        json::row(row, origin)
    }

    /// For an object that was converted from `yaml` in order to be read.
    pub fn sent_as_yaml(self, yaml: &'a [u8]) -> Self {
        Self {
            form: self.form.in_yaml(),
            wire: Wire::Exactly(yaml),
            ..self
        }
    }

    pub fn revision(&self) -> Result<Revision, Unreadable> {
        match self.content {
            Content::Json(content) => content.revision(),
            Content::Protobuf(content) => content.revision(),
        }
    }

    /// Digests of what is shown. Only those of a [`Shape::Full`] object stand for its state.
    pub fn digests(&self) -> Result<Digests, Unreadable> {
        match self.content {
            Content::Json(content) => content.digests(),
            Content::Protobuf(content) => content.digests(),
        }
    }

    /// `None` if it has none, as in some aggregated APIs.
    pub fn uid(&self) -> Option<Cow<'a, str>> {
        let uid = match self.content {
            Content::Json(content) => content.uid(),
            Content::Protobuf(content) => content.uid().map(Cow::Borrowed),
        };
        uid.ok().filter(|uid| !uid.is_empty())
    }

    /// A digest of its uid and generation, which stands for its spec in a kind that counts those.
    pub fn generation(&self) -> Result<Digest, Unreadable> {
        let [uid, generation] = match self.content {
            Content::Json(content) => content.generation()?,
            Content::Protobuf(content) => content.generation()?,
        };
        Ok(blake3::hash(format!("{uid} {generation}").as_bytes()))
    }

    /// `None` where the form does not show the object's own labels.
    pub fn labels(&self) -> Option<Labels> {
        match self.content {
            _ if self.form.shape == Shape::Partial => None,
            Content::Json(content) => content.labels().ok(),
            Content::Protobuf(content) => content.labels().ok(),
        }
    }

    /// Its field managers, the most recent first.
    pub fn managers(&self) -> Vec<Manager> {
        let managers = match self.content {
            Content::Json(content) => content.managers(),
            Content::Protobuf(content) => content.managers(),
        };
        let mut managers = managers.unwrap_or_default();
        managers.sort_by_key(|manager| std::cmp::Reverse(manager.written_at));
        managers
    }

    /// The body of a reply that shows this object in `form`, if it can be had.
    pub fn body_in(&self, form: Form) -> Option<Vec<u8>> {
        match (self.wire, self.content) {
            (_, Content::Json(content)) if self.form.yields(form) => content.metadata_reply().ok(),
            (_, Content::Protobuf(content)) if self.form.yields(form) => {
                Some(content.metadata_reply())
            }
            _ if self.form != form => None,
            (Wire::Exactly(bytes), _) => Some(bytes.to_vec()),
            (Wire::Line, Content::Json(content)) => content.line().ok(),
            (Wire::Line | Wire::Incomplete, _) => None,
        }
    }
}
