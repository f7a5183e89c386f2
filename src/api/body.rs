//! What the body of a write says about the object that it is for.
//!
//! - A create names its object in the body, and not in the path.
//! - A `resourceVersion` in the body is a precondition: the write gets 409 at any other version.
//! - An apply is YAML by its media type, but most clients send JSON, which is YAML too.
//! - A Go client writes `status` even when nobody has filled it in.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    MAX_OBJECT, Unreadable,
    emptiness::Emptiness,
    json,
    media::{ContentType, Encoding},
    protobuf::{Envelope, field, fields, find, find_text},
    yaml,
};

/// The size in bytes of the largest request body that the apiserver accepts.
pub const MAX_BODY: usize = 3 << 20;

/// What a write's body says about its object.
#[derive(Debug)]
pub struct WriteTarget {
    /// `metadata.name`. Empty when the body has none.
    pub name: String,
    /// The body has a `resourceVersion` or `managedFields`. Those differ between two versions of
    /// one state, so the write may be a no-op at one version and not at the next.
    pub is_tied_to_a_version: bool,
    /// The body has a `resourceVersion` that is a precondition.
    pub names_version: bool,
    /// The body may write to the status.
    pub sets_status: bool,
}

/// The fields that are read from a body in JSON or YAML.
#[derive(Deserialize)]
struct SentObject {
    metadata: Option<SentMetadata>,
    /// Not an `Option`: an absent status differs from a null one, which a merge patch removes.
    #[serde(default)]
    status: Emptiness,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SentMetadata {
    name: Option<String>,
    resource_version: Option<String>,
    managed_fields: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Option<IgnoredAny>,
}

impl WriteTarget {
    /// Reads a write's body. Fails for a JSON patch, which can test or copy any field.
    pub fn read(body: &[u8], media: ContentType) -> Result<Self, Unreadable> {
        let as_json = || serde_json::from_slice::<SentObject>(body).map_err(|_| Unreadable);
        let sent = match media {
            ContentType::Document(Encoding::Json) | ContentType::Merge => as_json()?,
            ContentType::Document(Encoding::Yaml) | ContentType::Apply => {
                as_json().or_else(|_| yaml::read(body, MAX_OBJECT))?
            }
            ContentType::Document(Encoding::Protobuf) => return Self::from_protobuf(body),
            ContentType::JsonPatch => return Err(Unreadable),
        };
        let sets_status = match sent.status {
            Emptiness::OnlyZeros => false,
            // A merge patch writes those, and an apply does not.
            Emptiness::HasNullsOrEmptyArrays => media != ContentType::Apply,
            Emptiness::HasValues => true,
        };
        let metadata = sent.metadata.unwrap_or_default();
        let version = metadata.resource_version.unwrap_or_default();
        Ok(Self {
            name: metadata.name.unwrap_or_default(),
            is_tied_to_a_version: !version.is_empty() || metadata.managed_fields.is_some(),
            names_version: is_precondition(&version),
            sets_status,
        })
    }

    fn from_protobuf(body: &[u8]) -> Result<Self, Unreadable> {
        let metadata = find(Envelope::open(body)?.message, field::METADATA)?;
        let version = find_text(metadata, field::RESOURCE_VERSION)?;
        Ok(Self {
            name: find_text(metadata, field::NAME)?.to_owned(),
            is_tied_to_a_version: !version.is_empty()
                || !find(metadata, field::MANAGED_FIELDS)?.is_empty(),
            names_version: is_precondition(version),
            // Without a schema there is no telling, so assume that it does.
            sets_status: true,
        })
    }
}

/// Whether the `DeleteOptions` in the body of a DELETE have `dryRun`.
pub fn asks_for_dry_run(options: &[u8], media: ContentType) -> Result<bool, Unreadable> {
    match media {
        ContentType::Document(Encoding::Json) => {
            let options: DeleteOptions = serde_json::from_slice(options).map_err(|_| Unreadable)?;
            Ok(options.dry_run.is_some())
        }
        ContentType::Document(Encoding::Protobuf) => {
            for option in fields(Envelope::open(options)?.message) {
                if option?.number == field::DRY_RUN {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ => Err(Unreadable),
    }
}

/// The apiserver takes version `0` to mean that none was given.
fn is_precondition(version: &str) -> bool {
    !matches!(version, "" | "0")
}

/// The body in a spelling that it shares only with bodies of the same meaning.
///
/// JSON is put in its [canonical](json::canonical) form. Protobuf and YAML stay as they are.
pub fn canonical_body(body: &[u8], media: ContentType) -> Result<Cow<'_, [u8]>, Unreadable> {
    let is_json = match media {
        ContentType::Document(Encoding::Protobuf) => false,
        ContentType::Document(Encoding::Yaml) | ContentType::Apply => {
            body.trim_ascii_start().starts_with(b"{")
        }
        ContentType::Document(Encoding::Json) | ContentType::Merge | ContentType::JsonPatch => {
            !body.is_empty()
        }
    };
    if is_json {
        json::canonical(body).map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(body))
    }
}
