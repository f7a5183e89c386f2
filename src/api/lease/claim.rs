//! Whom a write of any sort would make the holder of a Lease.
//!
//! client-go takes a Lease over with a PUT, and fabric8 6 with a patch. client-go releases a Lease
//! with a PUT that has no holder and a duration of one second.

use serde_json::Value;

use super::protobuf;
use crate::api::{
    MAX_OBJECT, ResourceVersion, Unreadable,
    media::{ContentType, Encoding},
    yaml,
};

/// The size in bytes of the largest body that is parsed into a tree.
const MAX_BODY: usize = 64 * 1024;

/// What a write does to the holder of a Lease.
///
/// The default stands for a write that removes the holder, and of which nothing else is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// The holder after the write. Empty for nobody.
    pub holder: String,
    /// The `leaseDurationSeconds` that the write sets.
    pub seconds: Option<u64>,
    /// The `resourceVersion` that the write names as its precondition.
    pub version: Option<ResourceVersion>,
}

impl Claim {
    /// Reads the body of a PUT or a patch. Returns `None` if the write leaves the holder as it is.
    ///
    /// A write whose body or media type is unknown, or can't be read, may do anything. It gets the
    /// default claim, as if it removed the holder.
    pub fn read(body: Option<&[u8]>, media: Option<ContentType>) -> Option<Self> {
        let (Some(body), Some(media)) = (body, media) else {
            return Some(Self::default());
        };
        match Self::try_read(body, media) {
            Ok(claim) => claim,
            Err(Unreadable) => Some(Self::default()),
        }
    }

    /// Whether the write gives the Lease up, as client-go and fabric8 do. Only a holder sends that.
    pub fn is_release(&self) -> bool {
        self.holder.is_empty() && self.seconds == Some(1)
    }

    fn try_read(body: &[u8], media: ContentType) -> Result<Option<Self>, Unreadable> {
        if body.len() > MAX_BODY {
            return Err(Unreadable);
        }
        let json = || serde_json::from_slice::<Value>(body).map_err(|_| Unreadable);
        let yaml = || yaml::read::<Value>(body, MAX_OBJECT);
        Ok(match media {
            ContentType::Document(Encoding::Protobuf) => Some(Self::of_protobuf(body)?),
            ContentType::Document(Encoding::Json) => Some(Self::of_tree(&json()?)),
            ContentType::Document(Encoding::Yaml) => Some(Self::of_tree(&yaml()?)),
            ContentType::Apply => Self::of_partial_tree(&yaml()?),
            ContentType::Merge => Self::of_partial_tree(&json()?),
            ContentType::JsonPatch => Self::of_json_patch(&json()?),
        })
    }

    fn of_protobuf(body: &[u8]) -> Result<Self, Unreadable> {
        let lease = protobuf::read(body)?;
        Ok(Self {
            holder: lease.holder,
            seconds: Some(lease.seconds.into()),
            version: lease.version,
        })
    }

    fn of_tree(lease: &Value) -> Self {
        let spec = &lease["spec"];
        let version = lease["metadata"]["resourceVersion"].as_str();
        Self {
            holder: spec["holderIdentity"].as_str().unwrap_or_default().into(),
            seconds: spec["leaseDurationSeconds"].as_u64(),
            version: version.and_then(|text| ResourceVersion::parse(text.as_bytes()).ok()),
        }
    }

    /// For an apply or a merge patch, which holds only the fields that it changes.
    fn of_partial_tree(patch: &Value) -> Option<Self> {
        let may_change_holder = match patch.get("spec") {
            // This removes the whole spec.
            Some(Value::Null) => true,
            // A strategic patch can also remove it with a directive, such as `$patch: delete`.
            Some(Value::Object(spec)) => spec
                .keys()
                .any(|name| name == "holderIdentity" || name.starts_with('$')),
            _ => false,
        };
        may_change_holder.then(|| Self::of_tree(patch))
    }

    /// Follows the operations in order, so that the last one on each field counts.
    fn of_json_patch(patch: &Value) -> Option<Self> {
        // The apiserver refuses a patch that is no array.
        let operations = patch.as_array()?;
        let mut holder = None;
        let mut seconds = None;
        for operation in operations {
            if operation["op"] == "test" {
                continue;
            }
            // A move removes its source.
            if operation["op"] == "move"
                && let Some("/spec" | "/spec/holderIdentity") = operation["from"].as_str()
            {
                holder = Some(&Value::Null);
            }
            // Only `add` and `replace` have a value. For the others this is null, and so no holder.
            let value = &operation["value"];
            match operation["path"].as_str() {
                Some("") => {
                    holder = Some(&value["spec"]["holderIdentity"]);
                    seconds = value["spec"]["leaseDurationSeconds"].as_u64();
                }
                Some("/spec") => {
                    holder = Some(&value["holderIdentity"]);
                    seconds = value["leaseDurationSeconds"].as_u64();
                }
                Some("/spec/holderIdentity") => holder = Some(value),
                Some("/spec/leaseDurationSeconds") => seconds = value.as_u64(),
                _ => {}
            }
        }
        holder.map(|holder| Self {
            holder: holder.as_str().unwrap_or_default().into(),
            seconds,
            version: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_patch_that_moves_the_holder_away_removes_it() {
        let claim = |op: &str, from: &str| {
            let patch = format!(r#"[{{"op":"{op}","from":"{from}","path":"/metadata/labels/a"}}]"#);
            Claim::read(Some(patch.as_bytes()), Some(ContentType::JsonPatch))
        };
        assert_eq!(
            claim("move", "/spec/holderIdentity"),
            Some(Claim::default())
        );
        assert_eq!(claim("copy", "/spec/holderIdentity"), None);
        assert_eq!(claim("move", "/metadata/labels/b"), None);
    }
}
