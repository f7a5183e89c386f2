//! Whom a write of any sort would make the holder of a Lease.

use serde_json::Value;

use super::Lease;
use crate::api::{
    MAX_OBJECT, ResourceVersion,
    media::{Encoding, Media},
    yaml,
};

/// A larger body is not made into a tree.
const MAX_BODY: usize = 64 * 1024;

/// The default is that of a write which removes the holder, and says no more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// Empty for nobody.
    pub holder: String,
    pub seconds: Option<u64>,
    /// Its precondition.
    pub version: Option<ResourceVersion>,
}

impl Claim {
    /// `None` if it leaves the holder as it is. What can't be read may do anything.
    pub fn read(body: Option<&[u8]>, media: Option<Media>) -> Option<Self> {
        let Some((body, media)) = body.zip(media).filter(|(body, _)| body.len() <= MAX_BODY) else {
            return Some(Self::default());
        };
        if media == Media::Document(Encoding::Protobuf) {
            return Some(Lease::from_protobuf(body).map_or_else(|_| Self::default(), Self::of));
        }
        let tree = match media {
            Media::Apply | Media::Document(Encoding::Yaml) => yaml::read(body, MAX_OBJECT).ok(),
            _ => serde_json::from_slice(body).ok(),
        };
        let Some(tree): Option<Value> = tree else {
            return Some(Self::default());
        };
        match media {
            Media::Document(_) => Some(Self::of_tree(&tree)),
            Media::JsonPatch => Self::of_operations(tree.as_array()?),
            Media::Apply | Media::Merge => {
                let spec = tree.get("spec")?;
                // A strategic patch has directives, such as `$patch: delete`.
                let mut names = spec.as_object().into_iter().flat_map(|it| it.keys());
                let sets_holder = names.any(|it| it == "holderIdentity" || it.starts_with('$'));
                (sets_holder || spec.is_null()).then(|| Self::of_tree(&tree))
            }
        }
    }

    /// The form in which client-go and fabric8 give up a Lease. Only a holder sends it.
    pub fn is_release(&self) -> bool {
        self.holder.is_empty() && self.seconds == Some(1)
    }

    fn of(lease: Lease) -> Self {
        Self {
            holder: lease.holder,
            seconds: Some(lease.seconds.into()),
            version: lease.version,
        }
    }

    fn of_tree(lease: &Value) -> Self {
        let version = lease["metadata"]["resourceVersion"].as_str();
        Self {
            holder: lease["spec"]["holderIdentity"]
                .as_str()
                .unwrap_or_default()
                .into(),
            seconds: lease["spec"]["leaseDurationSeconds"].as_u64(),
            version: version.and_then(|it| ResourceVersion::parse(it.as_bytes()).ok()),
        }
    }

    fn of_operations(operations: &[Value]) -> Option<Self> {
        let (mut holder, mut seconds) = (None, None);
        for operation in operations.iter().filter(|it| it["op"] != "test") {
            let value = &operation["value"];
            let spec = match operation["path"].as_str() {
                Some("") => &value["spec"],
                Some("/spec") => value,
                Some("/spec/holderIdentity") => {
                    holder = Some(value);
                    continue;
                }
                Some("/spec/leaseDurationSeconds") => {
                    seconds = value.as_u64();
                    continue;
                }
                _ => continue,
            };
            holder = Some(&spec["holderIdentity"]);
            seconds = spec["leaseDurationSeconds"].as_u64();
        }
        Some(Self {
            holder: holder?.as_str().unwrap_or_default().into(),
            seconds,
            version: None,
        })
    }
}
