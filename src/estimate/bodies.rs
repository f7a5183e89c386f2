//! Reduces the bodies of requests and replies to digests and a few flags. No content is kept.

use std::{borrow::Cow, hash::Hash};

use serde::{Deserialize, Serialize};

use super::{
    hash::{digest, hash},
    read::value_at,
};
use crate::api::{
    body::WriteTarget,
    json,
    media::{ContentType, Encoding},
    object::{ExpectedForm, ReplyObjects},
    values,
};

const CACHE_SLOTS: usize = 1 << 17;

/// What is kept of the object in a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct ReplyObject {
    /// The object's resourceVersion.
    pub version: u64,
    /// Only for the reply to a write that shows the whole object.
    pub digests: Option<ObjectDigests>,
    /// Whether the object has a deletionTimestamp.
    pub is_deleting: bool,
}

/// Digests of the two parts of an object that are written separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ObjectDigests {
    /// Of everything but the status.
    pub main: u32,
    pub status: u32,
}

/// What is kept of the body of a request, unless it is a Lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct RequestBody {
    pub digest: u32,
    /// Whether the body has something that differs between versions, such as a resourceVersion.
    pub is_tied_to_a_version: bool,
    pub sets_status: bool,
    /// Whether the body is a patch that sets no value.
    pub is_empty_patch: bool,
    /// Whether the reply lacks a value that the body sets, which admission may have replaced.
    pub has_dropped_value: bool,
}

/// What is kept of the body of a request that writes a Lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct LeaseBody {
    /// A digest of `holderIdentity`, or `None` if nobody holds the Lease.
    pub holder: Option<u32>,
    /// `leaseDurationSeconds`.
    pub seconds: u32,
}

impl LeaseBody {
    /// Reads a Lease in JSON.
    pub fn read(text: &[u8]) -> Self {
        let holder = value_at(text, &["spec", "holderIdentity"]).unwrap_or_default();
        let seconds = value_at(text, &["spec", "leaseDurationSeconds"]).unwrap_or_default();
        Self {
            // The value still has its two quotes.
            holder: (holder.len() > 2).then(|| digest(holder)),
            seconds: String::from_utf8_lossy(seconds).parse().unwrap_or(0),
        }
    }
}

/// The text of a body in the log.
#[derive(Clone, Copy, Hash)]
pub struct LoggedBody<'a> {
    pub json: &'a [u8],
    /// Whether the export may have changed the order of the keys.
    pub is_reordered: bool,
}

/// Parses bodies and caches the results, since most bodies in a log repeat byte for byte.
pub struct BodyCache {
    requests: DirectMappedCache<RequestBody>,
    replies: DirectMappedCache<Option<ReplyObject>>,
    dropped_values: DirectMappedCache<bool>,
}

impl BodyCache {
    /// Creates an empty cache, whose size is fixed.
    pub fn new() -> Self {
        Self {
            requests: DirectMappedCache::new(),
            replies: DirectMappedCache::new(),
            dropped_values: DirectMappedCache::new(),
        }
    }

    /// Reads the body of a request. Its `has_dropped_value` is left for the caller to set.
    pub fn request(&mut self, body: LoggedBody<'_>, is_patch: bool) -> RequestBody {
        self.requests.get_or_compute((body, is_patch), || {
            if is_patch {
                read_patch(body.json)
            } else {
                read_sent_object(body)
            }
        })
    }

    /// Reads the body of a reply. Returns `None` unless it is an object with a resourceVersion.
    pub fn reply(&mut self, body: LoggedBody<'_>, is_write: bool) -> Option<ReplyObject> {
        self.replies
            .get_or_compute((body, is_write), || read_reply(body, is_write))
    }

    /// Whether the reply to an update or a patch lacks a value that the request sets.
    /// `request` and `reply` are what was read from the two texts, and serve as the cache's key.
    pub fn has_dropped_value(
        &mut self,
        request_json: &[u8],
        request: RequestBody,
        reply_json: &[u8],
        reply: ReplyObject,
    ) -> bool {
        self.dropped_values
            .get_or_compute((request.digest, reply.digests), || {
                let media = guess_media(request_json);
                values::are_all_kept(request_json, media, reply_json, Encoding::Json) != Ok(true)
            })
    }
}

/// A cache in which each key has one possible slot, and replaces the key that was there.
struct DirectMappedCache<T> {
    /// Each value with the hash of its key.
    slots: Vec<Option<(u64, T)>>,
}

impl<T: Copy> DirectMappedCache<T> {
    fn new() -> Self {
        Self {
            slots: vec![None; CACHE_SLOTS],
        }
    }

    fn get_or_compute(&mut self, key: impl Hash, compute: impl FnOnce() -> T) -> T {
        let key = hash(key);
        let slot = &mut self.slots[key as usize % CACHE_SLOTS];
        if let Some((cached_key, value)) = *slot
            && cached_key == key
        {
            return value;
        }
        let value = compute();
        *slot = Some((key, value));
        value
    }
}

fn read_patch(text: &[u8]) -> RequestBody {
    let target = WriteTarget::read(text, ContentType::Apply);
    RequestBody {
        // The apiserver logs a patch with its keys in the order in which the client sent them.
        digest: digest(with_sorted_keys(text)),
        is_tied_to_a_version: match &target {
            Ok(target) => target.is_tied_to_a_version,
            // This is a JSON patch, which can test any field.
            Err(_) => true,
        },
        sets_status: target.is_ok_and(|target| target.sets_status),
        is_empty_patch: values::sets_any(text, guess_media(text)) == Ok(false),
        has_dropped_value: false,
    }
}

/// Reads the body of any request but a patch.
fn read_sent_object(body: LoggedBody<'_>) -> RequestBody {
    RequestBody {
        digest: digest(with_stable_order(body)),
        is_tied_to_a_version: value_at(body.json, &["metadata", "resourceVersion"]).is_some(),
        sets_status: false,
        is_empty_patch: false,
        has_dropped_value: false,
    }
}

fn read_reply(body: LoggedBody<'_>, is_write: bool) -> Option<ReplyObject> {
    let text = with_stable_order(body);
    let Ok(ReplyObjects::Object(object)) =
        ReplyObjects::read(&text, Encoding::Json, &ExpectedForm::new("", ""))
    else {
        return None;
    };
    let revision = object.revision().ok()?;
    let mut reply = ReplyObject {
        version: revision.version.get(),
        digests: None,
        is_deleting: revision.deleting,
    };
    if is_write && let Ok(digests) = object.digests() {
        reply.digests = Some(ObjectDigests {
            main: digest(digests.main.as_bytes()),
            status: digest(digests.status.as_bytes()),
        });
    }
    Some(reply)
}

/// The log has every body as JSON, and does not give the content type of a patch.
fn guess_media(text: &[u8]) -> ContentType {
    if text.trim_ascii_start().starts_with(b"[") {
        ContentType::JsonPatch
    } else {
        ContentType::Merge
    }
}

/// The apiserver logs an object's keys in a fixed order, so only a reordered one needs sorting.
fn with_stable_order(body: LoggedBody<'_>) -> Cow<'_, [u8]> {
    if body.is_reordered {
        with_sorted_keys(body.json)
    } else {
        Cow::Borrowed(body.json)
    }
}

fn with_sorted_keys(text: &[u8]) -> Cow<'_, [u8]> {
    json::canonical(text).map_or(Cow::Borrowed(text), Cow::Owned)
}
