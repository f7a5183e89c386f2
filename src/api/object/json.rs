//! Reading an object's fields from JSON.
//!
//! The apiserver writes `apiVersion` and `kind` before `metadata`. So an object is identified
//! without reading on to its spec or its status.

use std::{borrow::Cow, time::UNIX_EPOCH};

use super::{
    Content, ExpectedForm, Manager, Object, ReplyBody, ReplyObjects, Revision, Shape,
    form::{META_GROUP_PREFIX, METADATA_API_VERSION, METADATA_KIND},
};
use crate::api::{
    ResourceVersion, Unreadable,
    json::{self, Members},
    media::Encoding,
    selector::Labels,
};

/// Reads a reply's body or an event's object.
pub(super) fn read_object_or_table<'a>(
    text: &'a [u8],
    expected_form: &ExpectedForm,
) -> Result<ReplyObjects<'a>, Unreadable> {
    let head = Head::read(text)?;
    // A custom resource may be called Table too.
    let is_table = head.kind == "Table" && head.api_version.starts_with(META_GROUP_PREFIX);
    if !is_table {
        let object = head.into_object(expected_form, ReplyBody::JsonLine)?;
        return Ok(ReplyObjects::Object(object));
    }
    let mut objects = Vec::new();
    for row in json::elements(Members::require(text, b"rows")?)? {
        objects.push(read_row(row, expected_form)?);
    }
    Ok(ReplyObjects::Table(objects))
}

/// Reads a list's item. `shape` counts only if the item does not name its own kind.
pub(super) fn read_item<'a>(
    text: &'a [u8],
    shape: Shape,
    expected_form: &ExpectedForm,
) -> Result<Object<'a>, Unreadable> {
    let head = Head::read(text)?;
    let names_its_kind = !head.kind.is_empty();
    let mut object = head.into_object(expected_form, ReplyBody::Unavailable)?;
    if !names_its_kind {
        object.form = expected_form.form_of_item(Encoding::Json, shape);
    }
    Ok(object)
}

/// Reads the object in a table's row.
pub(super) fn read_row<'a>(
    row: &'a [u8],
    expected_form: &ExpectedForm,
) -> Result<Object<'a>, Unreadable> {
    read_item(
        Members::require(row, b"object")?,
        Shape::Other,
        expected_form,
    )
}

/// What an object says up to the start of its metadata.
struct Head<'a> {
    /// Empty if the object does not name it.
    api_version: Cow<'a, str>,
    /// Empty if the object does not name it.
    kind: Cow<'a, str>,
    content: JsonObject<'a>,
}

impl<'a> Head<'a> {
    fn read(object: &'a [u8]) -> Result<Self, Unreadable> {
        let mut api_version = Cow::Borrowed("");
        let mut kind = Cow::Borrowed("");
        let mut members = Members::of(object)?;
        loop {
            match members.key()? {
                Some(b"apiVersion") => api_version = json::string(members.value()?)?,
                Some(b"kind") => kind = json::string(members.value()?)?,
                Some(b"metadata") => break,
                Some(_) => members.skip_value()?,
                None => return Err(Unreadable),
            }
        }
        Ok(Self {
            api_version,
            kind,
            content: JsonObject {
                object: object.trim_ascii_start(),
                metadata: members.remaining(),
            },
        })
    }

    /// Reads on into the metadata, until it has the name and the namespace.
    fn into_object(
        self,
        expected_form: &ExpectedForm,
        reply_body: ReplyBody<'a>,
    ) -> Result<Object<'a>, Unreadable> {
        let mut name = None;
        let mut namespace = None;
        let mut members = Members::of(self.content.metadata)?;
        while let Some(key) = members.key()? {
            match key {
                b"name" => name = Some(json::string(members.value()?)?),
                b"namespace" => namespace = Some(json::string(members.value()?)?),
                _ => members.skip_value()?,
            }
            if name.is_some() && namespace.is_some() {
                break;
            }
        }
        Ok(Object {
            name: name.ok_or(Unreadable)?,
            namespace: namespace.unwrap_or_default(),
            form: expected_form.form_of_type(Encoding::Json, &self.api_version, &self.kind),
            content: Content::Json(self.content),
            reply_body,
        })
    }
}

/// An object's text. Both slices start at an opening brace, and may run on past the closing one.
#[derive(Clone, Copy, Debug)]
pub(super) struct JsonObject<'a> {
    pub(super) object: &'a [u8],
    metadata: &'a [u8],
}

impl<'a> JsonObject<'a> {
    pub(super) fn revision(self) -> Result<Revision, Unreadable> {
        let mut version = None;
        let mut deleting = false;
        let mut members = Members::of(self.metadata)?;
        while let Some(key) = members.key()? {
            match key {
                b"resourceVersion" => version = Some(json::string(members.value()?)?),
                b"deletionTimestamp" => deleting = members.value()? != b"null",
                _ => members.skip_value()?,
            }
        }
        let version = version.ok_or(Unreadable)?;
        Ok(Revision {
            version: ResourceVersion::parse(version.as_bytes())?,
            deleting,
        })
    }

    pub(super) fn delays_deletion(self) -> Result<bool, Unreadable> {
        if let Some(finalizers) = Members::find(self.metadata, b"finalizers")?
            && !json::elements(finalizers)?.is_empty()
        {
            return Ok(true);
        }
        let grace_period = Members::find(self.metadata, b"deletionGracePeriodSeconds")?;
        Ok(matches!(grace_period, Some([b'1'..=b'9', ..])))
    }

    /// Empty if the object has no uid.
    pub(super) fn uid(self) -> Result<Cow<'a, str>, Unreadable> {
        string_or_empty(self.metadata, b"uid")
    }

    /// `metadata.generation`, as it is written.
    pub(super) fn generation(self) -> Result<String, Unreadable> {
        let number = json::value(Members::require(self.metadata, b"generation")?)?;
        Ok(String::from_utf8_lossy(number).into_owned())
    }

    pub(super) fn labels(self) -> Result<Labels, Unreadable> {
        let mut labels = Labels::default();
        let Some(text) = Members::find(self.metadata, b"labels")? else {
            return Ok(labels);
        };
        Members::each(text, |key, value| {
            let key = str::from_utf8(key).map_err(|_| Unreadable)?;
            labels.add(key, &json::string(value)?);
            Ok(())
        })?;
        Ok(labels)
    }

    pub(super) fn related_names(self) -> Result<Vec<Cow<'a, str>>, Unreadable> {
        let mut names = Vec::new();
        if let Some(owners) = Members::find(self.metadata, b"ownerReferences")? {
            for owner in json::elements(owners)? {
                names.push(string_or_empty(owner, b"name")?);
            }
        }
        if let Some(labels) = Members::find(self.metadata, b"labels")? {
            Members::each(labels, |_, value| {
                names.push(json::string(value)?);
                Ok(())
            })?;
        }
        Ok(names)
    }

    pub(super) fn managers(self) -> Result<Vec<Manager>, Unreadable> {
        let entries = json::elements(Members::require(self.metadata, b"managedFields")?)?;
        entries.into_iter().map(read_manager).collect()
    }

    /// The object and a newline, as the apiserver writes a reply.
    pub(super) fn line(self) -> Result<Vec<u8>, Unreadable> {
        Ok([json::value(self.object)?, b"\n"].concat())
    }

    /// The reply that the apiserver gives when it is asked for the object's metadata only.
    pub(super) fn metadata_reply(self) -> Result<Vec<u8>, Unreadable> {
        let head = format!(
            r#"{{"kind":"{METADATA_KIND}","apiVersion":"{METADATA_API_VERSION}","metadata":"#
        );
        Ok([head.as_bytes(), json::value(self.metadata)?, b"}\n"].concat())
    }
}

fn read_manager(entry: &[u8]) -> Result<Manager, Unreadable> {
    let name = string_or_empty(entry, b"manager")?;
    let subresource = string_or_empty(entry, b"subresource")?;
    let time = string_or_empty(entry, b"time")?;
    let written_at = seconds_since_1970(&time).unwrap_or_default();
    Ok(Manager::new(
        &name,
        subresource.as_bytes(),
        written_at,
        entry,
    ))
}

fn seconds_since_1970(rfc3339: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339(rfc3339).ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

fn string_or_empty<'a>(object: &'a [u8], name: &[u8]) -> Result<Cow<'a, str>, Unreadable> {
    Ok(json::string_member(object, name)?.unwrap_or_default())
}
