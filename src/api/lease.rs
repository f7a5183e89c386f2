//! Reading and editing a Lease, in JSON or protobuf.

use std::time::Duration;

use serde_json::Value;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::{
    ResourceVersion, Unreadable, json,
    media::Encoding,
    object::Digest,
    protobuf::{self, Envelope, field, find, find_text},
};

/// One that an election uses takes under a kilobyte.
pub const MAX_LEASE: usize = 16 * 1024;

pub const SPEC: u64 = 2;
pub const HOLDER: u64 = 1;
pub const DURATION: u64 = 2;
pub const RENEW_TIME: u64 = 4;
const STRATEGY: u64 = 6;
const PREFERRED_HOLDER: u64 = 7;
/// What the apiserver fills in when a write leaves it out.
const STAMPS: [(&str, u64); 3] = [
    ("uid", field::UID),
    ("creationTimestamp", field::CREATION_TIMESTAMP),
    ("managedFields", field::MANAGED_FIELDS),
];

#[derive(Clone)]
pub struct Lease {
    pub encoding: Encoding,
    pub version: Option<ResourceVersion>,
    /// Empty when a write leaves it out.
    pub uid: String,
    /// Empty when nobody holds it.
    pub holder: String,
    pub seconds: u32,
    /// `renewTime`, as its encoding spells it. Empty when there is none.
    pub renewed: Vec<u8>,
    /// The control plane picks its holder.
    pub is_coordinated: bool,
    stamps: [Option<Digest>; 3],
    /// Of the holder, and of all that is not named above.
    rest: Digest,
}

/// The fields to replace. Each but `uid` must be there already.
#[derive(Clone, Copy, Default)]
pub struct Edit<'a> {
    pub version: Option<ResourceVersion>,
    pub uid: Option<&'a str>,
    pub seconds: Option<u32>,
    pub renewed: Option<&'a [u8]>,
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

    /// Whether writing it over `stored` names that version, and changes nothing but the time of
    /// renewal and perhaps the duration.
    pub fn renews(&self, stored: &Self) -> bool {
        let mut stamps = self.stamps.iter().zip(&stored.stamps);
        !self.holder.is_empty()
            && !self.renewed.is_empty()
            && (self.encoding, self.version, self.rest)
                == (stored.encoding, stored.version, stored.rest)
            && stamps.all(|(own, stored)| own.is_none() || own == stored)
    }

    fn from_json(body: &[u8]) -> Result<Self, Unreadable> {
        let mut tree: Value = serde_json::from_slice(body).map_err(|_| Unreadable)?;
        let uid = tree["metadata"]["uid"].as_str().unwrap_or_default().into();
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
        let seconds = take("spec", "leaseDurationSeconds").map_or(Some(0), |it| it.as_u64());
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
            uid,
            holder: text(spec.get("holderIdentity").cloned())?,
            seconds: in_range(seconds)?,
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
        let (mut seconds, mut is_coordinated) = (0, false);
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
                    (SPEC, DURATION, _) => {
                        seconds = in_range(protobuf::varint(it.value)?.map(|(value, _)| value))?
                    }
                    (SPEC, RENEW_TIME, _) => renewed = it.value,
                    (part, number, _) => {
                        rest.update(&part.to_le_bytes()).update(it.encoded);
                        is_coordinated |=
                            part == SPEC && matches!(number, STRATEGY | PREFERRED_HOLDER);
                        if (part, number) == (SPEC, HOLDER) {
                            holder = str::from_utf8(it.value).map_err(|_| Unreadable)?;
                        }
                    }
                }
            }
        }
        Ok(Self {
            encoding: Encoding::Protobuf,
            version,
            uid: find_text(find(envelope.message, field::METADATA)?, field::UID)?.into(),
            holder: holder.into(),
            seconds,
            renewed: renewed.into(),
            is_coordinated,
            stamps,
            rest: rest.finalize(),
        })
    }
}

impl Edit<'_> {
    /// For a body that [`Lease::read`] has taken.
    pub fn apply(self, body: &[u8], encoding: Encoding) -> Result<Vec<u8>, Unreadable> {
        match encoding {
            Encoding::Json => self.to_json(body),
            Encoding::Protobuf => self.to_protobuf(body),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    fn to_json(self, body: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let mut tree: Value = serde_json::from_slice(body).map_err(|_| Unreadable)?;
        let version = self.version.map(|version| version.to_string().into());
        let renewed = self
            .renewed
            .map(|time| String::from_utf8_lossy(time).into());
        for (pointer, value) in [
            ("/metadata/resourceVersion", version),
            ("/spec/leaseDurationSeconds", self.seconds.map(Value::from)),
            ("/spec/renewTime", renewed),
        ] {
            if let Some(value) = value {
                *tree.pointer_mut(pointer).ok_or(Unreadable)? = value;
            }
        }
        if let Some(uid) = self.uid {
            let metadata = tree.get_mut("metadata").and_then(Value::as_object_mut);
            metadata.ok_or(Unreadable)?.insert("uid".into(), uid.into());
        }
        Ok(format!("{tree}\n").into())
    }

    fn to_protobuf(self, body: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let (envelope, mut message) = (Envelope::open(body)?, Vec::new());
        for part in protobuf::fields(envelope.message) {
            let (part, mut out) = (part?, Vec::new());
            for it in protobuf::fields(part.value) {
                let it = it?;
                match (part.number, it.number) {
                    (field::METADATA, field::RESOURCE_VERSION) if let Some(new) = self.version => {
                        protobuf::put(&mut out, it.number, new.to_string().as_bytes())
                    }
                    (field::METADATA, field::UID) if self.uid.is_some() => {}
                    (SPEC, DURATION) if let Some(new) = self.seconds => {
                        protobuf::put_number(&mut out, it.number, new.into())
                    }
                    (SPEC, RENEW_TIME) if let Some(new) = self.renewed => {
                        protobuf::put(&mut out, it.number, new)
                    }
                    _ => out.extend_from_slice(it.encoded),
                }
            }
            if let Some(uid) = self.uid.filter(|_| part.number == field::METADATA) {
                protobuf::put(&mut out, field::UID, uid.as_bytes());
            }
            protobuf::put(&mut message, part.number, &out);
        }
        let message = &message;
        Ok(Envelope {
            message,
            ..envelope
        }
        .seal())
    }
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
