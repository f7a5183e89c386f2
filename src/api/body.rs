//! What a request's body says about its target.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    MAX_OBJECT, Unreadable,
    blank::Filling,
    json,
    media::{Encoding, Media},
    protobuf::{Envelope, field, find, find_text},
    yaml,
};

/// The apiserver refuses a larger body.
pub const MAX_BODY: usize = 3 << 20;

#[derive(Debug)]
pub struct Target {
    /// Empty when the body has none.
    pub name: String,
    /// It holds what differs between two versions of one state.
    pub is_tied_to_a_version: bool,
    /// It holds a `resourceVersion`, which is a precondition.
    pub names_version: bool,
    pub sets_status: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    resource_version: Option<String>,
    managed_fields: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Document {
    metadata: Option<Metadata>,
    /// An absent status differs from a null one, which a merge patch removes.
    #[serde(default)]
    status: Filling,
}

impl Target {
    pub fn read(body: &[u8], media: Media) -> Result<Self, Unreadable> {
        let from_json = || serde_json::from_slice::<Document>(body).map_err(|_| Unreadable);
        let Document { metadata, status } = match media {
            Media::Document(Encoding::Json) | Media::Merge => from_json()?,
            Media::Document(Encoding::Yaml) | Media::Apply => {
                from_json().or_else(|_| yaml::read(body, MAX_OBJECT))?
            }
            Media::Document(Encoding::Protobuf) => return Self::from_protobuf(body),
            Media::JsonPatch => return Err(Unreadable),
        };
        let Metadata {
            name,
            resource_version,
            managed_fields,
        } = metadata.unwrap_or_default();
        let version = resource_version.unwrap_or_default();
        Ok(Self {
            name: name.unwrap_or_default(),
            is_tied_to_a_version: managed_fields.is_some() || !version.is_empty(),
            names_version: is_precondition(&version),
            sets_status: status == Filling::Values
                || status == Filling::Voids && media != Media::Apply,
        })
    }

    fn from_protobuf(body: &[u8]) -> Result<Self, Unreadable> {
        let metadata = find(Envelope::open(body)?.message, field::METADATA)?;
        let has = |number| find(metadata, number).map(|value| !value.is_empty());
        Ok(Self {
            name: find_text(metadata, field::NAME)?.to_owned(),
            is_tied_to_a_version: has(field::RESOURCE_VERSION)? || has(field::MANAGED_FIELDS)?,
            names_version: is_precondition(find_text(metadata, field::RESOURCE_VERSION)?),
            sets_status: true,
        })
    }
}

fn is_precondition(version: &str) -> bool {
    !matches!(version, "" | "0")
}

/// The body in a spelling that it shares only with bodies of the same meaning.
pub fn spelling(body: &[u8], media: Media) -> Result<Cow<'_, [u8]>, Unreadable> {
    let is_json = body.trim_ascii_start().starts_with(b"{");
    match media {
        _ if body.is_empty() => Ok(Cow::Borrowed(body)),
        Media::Document(Encoding::Protobuf) => Ok(Cow::Borrowed(body)),
        Media::Document(Encoding::Yaml) | Media::Apply if !is_json => Ok(Cow::Borrowed(body)),
        _ => json::canonical(body).map(Cow::Owned),
    }
}
