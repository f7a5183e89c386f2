//! Reading a Lease, in JSON or protobuf.

mod claim;
mod edit;
mod mark;

use std::time::Duration;

pub use claim::Claim;
pub use edit::Edit;
pub use mark::{ANNOTATION, Mark};
use serde_json::Value;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::{
    ResourceVersion, Unreadable,
    id::Id,
    json,
    media::Encoding,
    object::Digest,
    protobuf::{
        Envelope, Field, field, find_text, {self},
    },
};

/// One that an election uses takes under a kilobyte.
pub const MAX_LEASE: usize = 16 * 1024;

pub const SPEC: u64 = 2;
pub const HOLDER: u64 = 1;
pub const DURATION: u64 = 2;
pub const ACQUIRE_TIME: u64 = 3;
pub const RENEW_TIME: u64 = 4;
pub const TRANSITIONS: u64 = 5;
const STRATEGY: u64 = 6;
const PREFERRED_HOLDER: u64 = 7;
/// What the apiserver fills in when a write leaves it out.
const STAMPS: [(&str, u64); 3] = [
    ("uid", field::UID),
    ("creationTimestamp", field::CREATION_TIMESTAMP),
    ("managedFields", field::MANAGED_FIELDS),
];

#[derive(Clone, Debug)]
pub struct Lease {
    pub encoding: Encoding,
    pub version: Option<ResourceVersion>,
    /// Empty when nobody holds it.
    pub holder: String,
    pub seconds: u32,
    /// `renewTime`, as its encoding spells it. Empty when there is none.
    pub renewed: Vec<u8>,
    /// The control plane picks its holder.
    pub is_coordinated: bool,
    /// It has an `acquireTime` and `leaseTransitions`, which say that holders take turns.
    pub counts_terms: bool,
    pub has_labels_or_owners: bool,
    /// Only if it is about the present duration.
    pub mark: Option<Mark>,
    /// About whatever duration.
    pub has_mark_annotation: bool,
    stamps: [Option<Digest>; 3],
    /// Of all but the version, the holder, the duration, `renewTime`, the mark and the stamps.
    rest: Digest,
}

impl Lease {
    pub fn read(body: &[u8], encoding: Encoding) -> Result<Self, Unreadable> {
        match encoding {
            _ if body.len() > MAX_LEASE => Err(Unreadable),
            Encoding::Json => Self::from_json(body),
            Encoding::Protobuf => Self::from_protobuf(body),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    /// Stays the same for as long as one holder only renews it.
    pub fn term(&self) -> Id {
        Id::of((&self.holder, self.rest.as_bytes()))
    }

    /// Whether they differ at most in version, holder, duration, `renewTime` and mark.
    pub fn has_same_rest(&self, other: &Self) -> bool {
        let uids = self.stamps[0].zip(other.stamps[0]);
        (self.encoding, self.rest) == (other.encoding, other.rest)
            && uids.is_none_or(|(own, other)| own == other)
    }

    /// Whether writing it over `stored` names that version, and changes nothing but the time of
    /// renewal and perhaps the duration.
    pub fn renews(&self, stored: &Self) -> bool {
        let mut stamps = self.stamps.iter().zip(&stored.stamps);
        !self.holder.is_empty()
            && !self.renewed.is_empty()
            && (self.version, &self.holder) == (stored.version, &stored.holder)
            && self.has_same_rest(stored)
            && stamps.all(|(own, stored)| own.is_none() || own == stored)
    }

    fn from_json(body: &[u8]) -> Result<Self, Unreadable> {
        let mut tree: Value = serde_json::from_slice(body).map_err(|_| Unreadable)?;
        let metadata = tree.get_mut("metadata").and_then(Value::as_object_mut);
        let mark = metadata.and_then(|metadata| edit::replace_mark(metadata, None));
        let mut take = |part: &str, name: &str| {
            let members = tree.get_mut(part)?.as_object_mut()?;
            members.retain(|_, value| !value.is_null());
            members.remove(name)
        };
        let text = |value: Option<Value>| match value {
            Some(Value::String(text)) => Ok(text),
            Some(_) => Err(Unreadable),
            None => Ok(String::new()),
        };
        let version = text(take("metadata", "resourceVersion"))?;
        let renewed = text(take("spec", "renewTime"))?;
        let holder = text(take("spec", "holderIdentity"))?;
        let seconds = take("spec", "leaseDurationSeconds").map_or(Some(0), |it| it.as_u64());
        let seconds = in_range(seconds)?;
        let stamps = STAMPS.map(|(name, _)| take("metadata", name).as_ref().map(digest));
        let has_another = |name: &str, usual: &str| {
            let own = &tree[name];
            !own.is_null() && own != "" && own != usual
        };
        if has_another("kind", "Lease")
            || has_another("apiVersion", "coordination.k8s.io/v1")
            || !renewed.is_empty() && !is_micro_time(&renewed)
        {
            return Err(Unreadable);
        }
        let members = tree.as_object_mut().ok_or(Unreadable)?;
        members.retain(|name, _| name != "kind" && name != "apiVersion");
        let spec = &tree["spec"];
        Ok(Self {
            encoding: Encoding::Json,
            version: ResourceVersion::parse(version.as_bytes()).ok(),
            holder,
            seconds,
            has_mark_annotation: mark.is_some(),
            mark: mark.filter(|mark| mark.to == seconds),
            counts_terms: spec
                .get("acquireTime")
                .and(spec.get("leaseTransitions"))
                .is_some(),
            has_labels_or_owners: ["labels", "ownerReferences"]
                .iter()
                .any(|name| tree["metadata"].get(name).is_some()),
            renewed: renewed.into(),
            is_coordinated: spec
                .get("strategy")
                .or(spec.get("preferredHolder"))
                .is_some(),
            stamps,
            rest: digest(&tree),
        })
    }

    fn from_protobuf(body: &[u8]) -> Result<Self, Unreadable> {
        let envelope = Envelope::open(body)?;
        if envelope.kind != "Lease" {
            return Err(Unreadable);
        }
        let (mut rest, mut stamps) = (blake3::Hasher::new(), [None::<Digest>; 3]);
        let (mut version, mut holder, mut renewed) = (None, "", &[][..]);
        let (mut seconds, mut mark) = (0, None);
        let mut others = Vec::new();
        for part in protobuf::fields(envelope.message) {
            let part = part?;
            for it in protobuf::fields(part.value) {
                let it = it?;
                let stamp = STAMPS.iter().position(|(_, number)| *number == it.number);
                match (part.number, it.number, stamp) {
                    // Go writes the strings that are not set, and its releases differ in those.
                    (field::METADATA, ..) if it.value.is_empty() => {}
                    (field::METADATA, field::RESOURCE_VERSION, _) => {
                        version = ResourceVersion::parse(it.value).ok()
                    }
                    (field::METADATA, _, Some(at)) => {
                        let mut all = blake3::Hasher::new();
                        stamps[at].inspect(|so_far| _ = all.update(so_far.as_bytes()));
                        stamps[at] = Some(all.update(it.value).finalize());
                    }
                    (field::METADATA, ..) if is_mark(&it) => {
                        mark = Mark::parse(find_text(it.value, field::VALUE)?)
                    }
                    (SPEC, HOLDER, _) => {
                        holder = str::from_utf8(it.value).map_err(|_| Unreadable)?
                    }
                    (SPEC, DURATION, _) => {
                        seconds = in_range(protobuf::varint(it.value)?.map(|(value, _)| value))?
                    }
                    (SPEC, RENEW_TIME, _) => renewed = it.value,
                    (part, number, _) => {
                        rest.update(&part.to_le_bytes()).update(it.encoded);
                        others.push((part, number));
                    }
                }
            }
        }
        let has = |part: u64, number: u64| others.contains(&(part, number));
        Ok(Self {
            encoding: Encoding::Protobuf,
            version,
            holder: holder.into(),
            seconds,
            renewed: renewed.into(),
            is_coordinated: has(SPEC, STRATEGY) || has(SPEC, PREFERRED_HOLDER),
            counts_terms: has(SPEC, ACQUIRE_TIME) && has(SPEC, TRANSITIONS),
            has_labels_or_owners: has(field::METADATA, field::LABELS)
                || has(field::METADATA, field::OWNER_REFERENCES),
            has_mark_annotation: mark.is_some(),
            mark: mark.filter(|mark| mark.to == seconds),
            stamps,
            rest: rest.finalize(),
        })
    }
}

/// For a field of the metadata.
fn is_mark(it: &Field<'_>) -> bool {
    it.number == field::ANNOTATIONS && find_text(it.value, field::KEY) == Ok(ANNOTATION)
}

/// The apiserver refuses a time that lacks exactly six decimals.
fn is_micro_time(text: &str) -> bool {
    let decimals = text.split_once('.').map(|(_, rest)| rest.bytes());
    decimals.is_some_and(|rest| rest.take_while(u8::is_ascii_digit).count() == 6)
        && OffsetDateTime::parse(text, &Rfc3339).is_ok()
}

/// The field is a signed 32-bit number.
fn in_range(seconds: Option<u64>) -> Result<u32, Unreadable> {
    let seconds = seconds.and_then(|seconds| i32::try_from(seconds).ok());
    seconds.map(i32::cast_unsigned).ok_or(Unreadable)
}

fn digest(tree: &Value) -> Digest {
    let text = tree.to_string().into_bytes();
    blake3::hash(&json::canonical(&text).unwrap_or(text))
}
