//! What a request's body says about its target.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Unreadable, json,
    media::{Encoding, Media},
    protobuf::{Envelope, field, find, find_text},
};

/// The apiserver refuses a larger body.
pub const MAX_BODY: usize = 3 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub name: Option<String>,
    resource_version: Option<String>,
    managed_fields: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    metadata: Option<Target>,
}

impl Target {
    pub fn read(body: &[u8], media: Media) -> Result<Self, Unreadable> {
        let from_json = || serde_json::from_slice::<Document>(body).map_err(|_| Unreadable);
        let document = match media {
            Media::Document(Encoding::Json) | Media::Merge => from_json()?,
            Media::Document(Encoding::Yaml) | Media::Apply => {
                from_json().or_else(|_| super::yaml(body))?
            }
            Media::Document(Encoding::Protobuf) => {
                let metadata = find(Envelope::open(body)?.message, field::METADATA)?;
                let managed_fields = find(metadata, field::MANAGED_FIELDS)?;
                return Ok(Self {
                    managed_fields: (!managed_fields.is_empty()).then_some(IgnoredAny),
                    name: Some(find_text(metadata, field::NAME)?.to_owned()),
                    resource_version: Some(
                        find_text(metadata, field::RESOURCE_VERSION)?.to_owned(),
                    ),
                });
            }
            Media::JsonPatch => return Err(Unreadable),
        };
        Ok(document.metadata.unwrap_or_default())
    }

    /// Whether the body holds what differs between two versions of one state.
    pub fn is_tied_to_a_version(&self) -> bool {
        let names_version = self
            .resource_version
            .as_ref()
            .is_some_and(|version| !version.is_empty());
        names_version || self.managed_fields.is_some()
    }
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
