//! Reading an object's fields from protobuf.
//!
//! The metadata has the same field numbers in every kind. A reply or an event has an envelope that
//! names the object's type, and a list's item is a bare message.

use std::borrow::Cow;

use super::{
    Content, ExpectedForm, Form, Manager, Object, ReplyBody, Revision, Shape,
    form::{METADATA_API_VERSION, METADATA_KIND},
};
use crate::api::{
    ResourceVersion, Unreadable,
    media::Encoding,
    protobuf::{Envelope, field, fields, find, find_number, find_text, put},
    selector::Labels,
};

/// Reads a reply's body or an event's object.
pub(super) fn read_enveloped<'a>(
    bytes: &'a [u8],
    expected_form: &ExpectedForm,
) -> Result<Object<'a>, Unreadable> {
    let envelope = Envelope::open(bytes)?;
    let form = expected_form.form_of_type(Encoding::Protobuf, envelope.api_version, envelope.kind);
    read_message(envelope.message, form, ReplyBody::Bytes(bytes))
}

/// Reads a list's item.
pub(super) fn read_item<'a>(
    message: &'a [u8],
    shape: Shape,
    expected_form: &ExpectedForm,
) -> Result<Object<'a>, Unreadable> {
    let form = expected_form.form_of_item(Encoding::Protobuf, shape);
    read_message(message, form, ReplyBody::Unavailable)
}

fn read_message<'a>(
    message: &'a [u8],
    form: Form,
    reply_body: ReplyBody<'a>,
) -> Result<Object<'a>, Unreadable> {
    let metadata = find(message, field::METADATA)?;
    let name = find_text(metadata, field::NAME)?;
    if name.is_empty() {
        return Err(Unreadable);
    }
    Ok(Object {
        name: name.into(),
        namespace: find_text(metadata, field::NAMESPACE)?.into(),
        form,
        content: Content::Protobuf(ProtobufObject { message, metadata }),
        reply_body,
    })
}

/// An object's message, and the metadata inside it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ProtobufObject<'a> {
    pub(super) message: &'a [u8],
    metadata: &'a [u8],
}

impl<'a> ProtobufObject<'a> {
    pub(super) fn revision(self) -> Result<Revision, Unreadable> {
        Ok(Revision {
            version: ResourceVersion::parse(find(self.metadata, field::RESOURCE_VERSION)?)?,
            deleting: self.has_deletion_timestamp()?,
        })
    }

    /// This can't use `find`, which gives the same for an empty field as for an absent one.
    fn has_deletion_timestamp(self) -> Result<bool, Unreadable> {
        for member in fields(self.metadata) {
            if member?.number == field::DELETION_TIMESTAMP {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn delays_deletion(self) -> Result<bool, Unreadable> {
        let has_finalizer = !find(self.metadata, field::FINALIZERS)?.is_empty();
        let grace_period = find_number(self.metadata, field::DELETION_GRACE_PERIOD)?;
        Ok(has_finalizer || grace_period.is_some_and(|seconds| seconds.cast_signed() > 0))
    }

    /// Empty if the object has no uid.
    pub(super) fn uid(self) -> Result<&'a str, Unreadable> {
        find_text(self.metadata, field::UID)
    }

    /// `metadata.generation`, as JSON would write it.
    pub(super) fn generation(self) -> Result<String, Unreadable> {
        let number = find_number(self.metadata, field::GENERATION)?.ok_or(Unreadable)?;
        Ok(number.to_string())
    }

    pub(super) fn labels(self) -> Result<Labels, Unreadable> {
        let mut labels = Labels::default();
        for member in fields(self.metadata) {
            let member = member?;
            if member.number == field::LABELS {
                let key = find_text(member.value, field::KEY)?;
                let value = find_text(member.value, field::VALUE)?;
                labels.add(key, value);
            }
        }
        Ok(labels)
    }

    pub(super) fn related_names(self) -> Result<Vec<Cow<'a, str>>, Unreadable> {
        let mut names = Vec::new();
        for member in fields(self.metadata) {
            let member = member?;
            if member.number == field::OWNER_REFERENCES {
                names.push(find_text(member.value, field::OWNER_NAME)?.into());
            } else if member.number == field::LABELS {
                names.push(find_text(member.value, field::VALUE)?.into());
            }
        }
        Ok(names)
    }

    pub(super) fn managers(self) -> Result<Vec<Manager>, Unreadable> {
        let mut managers = Vec::new();
        for member in fields(self.metadata) {
            let member = member?;
            if member.number == field::MANAGED_FIELDS {
                managers.push(read_manager(member.value)?);
            }
        }
        Ok(managers)
    }

    /// The reply that the apiserver gives when it is asked for the object's metadata only.
    pub(super) fn metadata_reply(self) -> Vec<u8> {
        let mut message = Vec::new();
        put(&mut message, field::METADATA, self.metadata);
        let envelope = Envelope {
            api_version: METADATA_API_VERSION,
            kind: METADATA_KIND,
            message: &message,
        };
        envelope.seal()
    }
}

fn read_manager(entry: &[u8]) -> Result<Manager, Unreadable> {
    let name = find_text(entry, field::MANAGER_NAME)?;
    let subresource = find(entry, field::MANAGER_SUBRESOURCE)?;
    let time = find(entry, field::MANAGER_TIME)?;
    let written_at = find_number(time, field::SECONDS)?.unwrap_or_default();
    Ok(Manager::new(name, subresource, written_at, entry))
}
