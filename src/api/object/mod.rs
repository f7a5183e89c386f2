//! One object, as a reply, a list or a watch event shows it.
//!
//! The apiserver shows one stored object in many forms: at several API versions, in three
//! encodings, whole, as metadata only, or as a table's row. A watch event holds the same object as
//! a write's reply at that API version. A list item of a built-in kind lacks `apiVersion` and
//! `kind`.
//!
//! # Invariants
//!
//! - An [`Object`] borrows the bytes that it came in. Only its name, namespace and form are read at
//!   once, and every other field when it is asked for.
//! - Only objects of the same [`Form`] may be compared, since another form may hide a field.
//!
//! Start with [`Object`]. `digest.rs` decides when two objects are in the same state, and `form.rs`
//! when they have the same form. `json.rs` and `protobuf.rs` read the other fields.

mod buffered_hasher;
mod digest;
mod form;
mod json;
mod manager;
mod protobuf;

use std::{borrow::Cow, cmp::Reverse};

pub use digest::{Difference, Digest, Digests};
pub use form::{ExpectedForm, Form, Shape};
use json::JsonObject;
pub use manager::{Manager, writers_since};
use protobuf::ProtobufObject;

use super::{ResourceVersion, Unreadable, media::Encoding, selector::Labels};

/// An object's version, and whether the object is being deleted.
#[derive(Clone, Copy, Debug)]
pub struct Revision {
    pub version: ResourceVersion,
    /// The object has a `deletionTimestamp`.
    pub deleting: bool,
}

/// One object of any kind, in the bytes that it came in.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    pub name: Cow<'a, str>,
    /// Empty for a cluster-scoped object.
    pub namespace: Cow<'a, str>,
    pub form: Form,
    content: Content<'a>,
    reply_body: ReplyBody<'a>,
}

/// The bytes that an object's fields are read from.
#[derive(Clone, Copy, Debug)]
enum Content<'a> {
    Json(JsonObject<'a>),
    Protobuf(ProtobufObject<'a>),
}

/// How to get the body of a reply that shows the object in its own form.
#[derive(Clone, Copy, Debug)]
enum ReplyBody<'a> {
    /// There is no way: the object is a list item, which may lack its type.
    Unavailable,
    /// The body is the JSON content and a newline.
    JsonLine,
    /// The body is these bytes.
    Bytes(&'a [u8]),
}

/// What a reply or a watch event holds.
#[derive(Debug)]
pub enum ReplyObjects<'a> {
    Object(Object<'a>),
    /// The objects in the rows of a `meta.k8s.io` Table, which is what `kubectl get` asks for.
    Table(Vec<Object<'a>>),
}

impl<'a> ReplyObjects<'a> {
    /// Reads a reply's body or an event's object. YAML must be converted to JSON first.
    pub fn read(
        bytes: &'a [u8],
        encoding: Encoding,
        expected_form: &ExpectedForm,
    ) -> Result<Self, Unreadable> {
        match encoding {
            Encoding::Json => json::read_object_or_table(bytes, expected_form),
            Encoding::Protobuf => protobuf::read_enveloped(bytes, expected_form).map(Self::Object),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    /// The one object, or the object of each row.
    pub fn objects(&self) -> &[Object<'a>] {
        match self {
            Self::Object(object) => std::slice::from_ref(object),
            Self::Table(rows) => rows,
        }
    }
}

impl<'a> Object<'a> {
    /// Reads a list's item. `shape` is what the list's own kind implies for its items.
    pub fn item(
        bytes: &'a [u8],
        encoding: Encoding,
        shape: Shape,
        expected_form: &ExpectedForm,
    ) -> Result<Self, Unreadable> {
        match encoding {
            Encoding::Json => json::read_item(bytes, shape, expected_form),
            Encoding::Protobuf => protobuf::read_item(bytes, shape, expected_form),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    /// Reads the object in a row of a JSON table.
    pub fn row(row: &'a [u8], expected_form: &ExpectedForm) -> Result<Self, Unreadable> {
        json::read_row(row, expected_form)
    }

    /// Records that the object came as `yaml`, and was converted to JSON only to be read.
    pub fn sent_as_yaml(self, yaml: &'a [u8]) -> Self {
        Self {
            form: self.form.in_yaml(),
            reply_body: ReplyBody::Bytes(yaml),
            ..self
        }
    }

    /// The object's version, and whether it is being deleted. Fails if it has no numeric version.
    pub fn revision(&self) -> Result<Revision, Unreadable> {
        match self.content {
            Content::Json(json) => json.revision(),
            Content::Protobuf(protobuf) => protobuf.revision(),
        }
    }

    /// Whether the object has a finalizer, or a grace period for its deletion. `false` if that can't be read.
    pub fn delays_deletion(&self) -> bool {
        let delays = match self.content {
            Content::Json(json) => json.delays_deletion(),
            Content::Protobuf(protobuf) => protobuf.delays_deletion(),
        };
        delays == Ok(true)
    }

    /// The digests of what this form shows. They stand for the stored object's state only if the
    /// shape is [`Shape::Full`].
    pub fn digests(&self) -> Result<Digests, Unreadable> {
        match self.content {
            Content::Json(json) => digest::of_json(json.object),
            Content::Protobuf(protobuf) => digest::of_protobuf(protobuf.message),
        }
    }

    /// `metadata.uid`. `None` if it can't be read, or is missing as in some aggregated APIs.
    pub fn uid(&self) -> Option<Cow<'a, str>> {
        self.uid_or_empty().ok().filter(|uid| !uid.is_empty())
    }

    fn uid_or_empty(&self) -> Result<Cow<'a, str>, Unreadable> {
        match self.content {
            Content::Json(json) => json.uid(),
            Content::Protobuf(protobuf) => protobuf.uid().map(Cow::Borrowed),
        }
    }

    /// A digest of the uid and `metadata.generation`, which changes whenever the spec does. Fails
    /// for an object that has no generation.
    pub fn generation(&self) -> Result<Digest, Unreadable> {
        let generation = match self.content {
            Content::Json(json) => json.generation()?,
            Content::Protobuf(protobuf) => protobuf.generation()?,
        };
        let uid = self.uid_or_empty()?;
        Ok(blake3::hash(format!("{uid} {generation}").as_bytes()))
    }

    /// The object's labels. `None` if they can't be read, or if this form may not show them.
    pub fn labels(&self) -> Option<Labels> {
        if self.form.shape == Shape::Partial {
            return None;
        }
        match self.content {
            Content::Json(json) => json.labels().ok(),
            Content::Protobuf(protobuf) => protobuf.labels().ok(),
        }
    }

    /// The names in `ownerReferences` and the values of the labels, which is where a child names its
    /// owner. Empty if they can't be read.
    pub fn related_names(&self) -> Vec<Cow<'a, str>> {
        let names = match self.content {
            Content::Json(json) => json.related_names(),
            Content::Protobuf(protobuf) => protobuf.related_names(),
        };
        names.unwrap_or_default()
    }

    /// The entries of `managedFields`, the most recent first. Empty if they can't be read.
    pub fn managers(&self) -> Vec<Manager> {
        let managers = match self.content {
            Content::Json(json) => json.managers(),
            Content::Protobuf(protobuf) => protobuf.managers(),
        };
        let mut managers = managers.unwrap_or_default();
        managers.sort_by_key(|manager| Reverse(manager.written_at));
        managers
    }

    /// The body of a reply that shows this object in `form`.
    ///
    /// That can be made for the object's own form, and for the metadata of a whole object.
    pub fn body_in(&self, form: Form) -> Option<Vec<u8>> {
        if form.is_metadata_of(self.form) {
            return match self.content {
                Content::Json(json) => json.metadata_reply().ok(),
                Content::Protobuf(protobuf) => Some(protobuf.metadata_reply()),
            };
        }
        if form != self.form {
            return None;
        }
        match (self.reply_body, self.content) {
            (ReplyBody::Bytes(bytes), _) => Some(bytes.to_vec()),
            (ReplyBody::JsonLine, Content::Json(json)) => json.line().ok(),
            (ReplyBody::JsonLine, Content::Protobuf(_)) | (ReplyBody::Unavailable, _) => None,
        }
    }
}
