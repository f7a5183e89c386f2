//! What is kept of a request's body and of its reply's: digests alone.

use std::{borrow::Cow, hash::BuildHasher};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::api::{
    body::Target,
    json::{
        Members, {self},
    },
    media::{Encoding, Media},
    object::{Origin, Shown},
    values,
};

const SLOTS: usize = 1 << 17;

/// The object in a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Stored {
    pub version: u64,
    /// Of all but the status, and of that. Only for a write that shows the whole object.
    pub digests: Option<[u32; 2]>,
    pub is_deleting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Body {
    /// For a Lease, of its holder alone.
    pub digest: u32,
    pub is_tied_to_a_version: bool,
    pub sets_status: bool,
    /// It is a patch that sets no value.
    pub is_empty: bool,
    /// Its reply lacks a value that it sets.
    pub is_filled_in: bool,
    pub lease_seconds: u32,
}

/// Most bodies of a log repeat to the letter, and are then read only once.
pub struct Bodies {
    requests: Memo<Body>,
    replies: Memo<Option<Stored>>,
    filled_in: Memo<bool>,
}

/// The last value for each of a fixed number of slots.
struct Memo<T>(Vec<Option<(u64, T)>>);

impl<T: Copy> Memo<T> {
    fn get(&mut self, input: impl std::hash::Hash, make: impl FnOnce() -> T) -> T {
        let key = FixedState::default().hash_one(input);
        let slot = &mut self.0[key as usize % SLOTS];
        match *slot {
            Some((known, value)) if known == key => value,
            _ => slot.insert((key, make())).1,
        }
    }
}

impl Bodies {
    pub fn new() -> Self {
        Self {
            requests: Memo(vec![None; SLOTS]),
            replies: Memo(vec![None; SLOTS]),
            filled_in: Memo(vec![None; SLOTS]),
        }
    }

    pub fn request(&mut self, text: &[u8], is_patch: bool, is_reordered: bool) -> Body {
        let read = || body(text, is_patch, is_reordered);
        self.requests.get((text, is_patch, is_reordered), read)
    }

    pub fn reply(&mut self, text: &[u8], is_write: bool, is_reordered: bool) -> Option<Stored> {
        let read = || stored(text, is_write, is_reordered);
        self.replies.get((text, is_write, is_reordered), read)
    }

    /// For an update or a patch. Each text comes with what was read from it.
    pub fn is_filled_in(&mut self, request: (&[u8], Body), reply: (&[u8], Stored)) -> bool {
        let compare = || {
            let are_kept =
                values::are_all_kept(request.0, media(request.0), reply.0, Encoding::Json);
            are_kept != Ok(true)
        };
        self.filled_in
            .get((request.1.digest, reply.1.digests), compare)
    }
}

pub fn digest(value: impl std::hash::Hash) -> u32 {
    FixedState::default().hash_one(value) as u32
}

/// The log has every body as JSON, and does not tell the sort of patch.
fn media(text: &[u8]) -> Media {
    if text.trim_ascii_start().starts_with(b"[") {
        Media::JsonPatch
    } else {
        Media::Merge
    }
}

fn in_order(text: &[u8], is_needed: bool) -> Cow<'_, [u8]> {
    let sorted = is_needed.then(|| json::canonical(text).ok()).flatten();
    sorted.map_or(text.into(), Cow::Owned)
}

fn stored(response: &[u8], is_write: bool, is_reordered: bool) -> Option<Stored> {
    let response = in_order(response, is_reordered);
    let Ok(Shown::Object(object)) = Shown::read(&response, Encoding::Json, &Origin::new("", ""))
    else {
        return None;
    };
    let revision = object.revision().ok()?;
    let digests = is_write.then(|| object.digests().ok()).flatten();
    Some(Stored {
        version: revision.version.get(),
        digests: digests.map(|it| [it.main, it.status].map(|it| digest(it.as_bytes()))),
        is_deleting: revision.deleting,
    })
}

/// The apiserver logs a patch as it came, and anything else in its own order.
fn body(text: &[u8], is_patch: bool, is_reordered: bool) -> Body {
    let target = is_patch.then(|| Target::read(text, Media::Apply).ok());
    Body {
        digest: digest(in_order(text, is_patch || is_reordered)),
        // So is a JSON patch, which can test anything.
        is_tied_to_a_version: match &target {
            Some(target) => target.as_ref().is_none_or(|it| it.is_tied_to_a_version),
            None => !member(text, b"metadata", b"resourceVersion").is_empty(),
        },
        sets_status: target.flatten().is_some_and(|it| it.sets_status),
        is_empty: is_patch && values::sets_any(text, media(text)) == Ok(false),
        is_filled_in: false,
        lease_seconds: 0,
    }
}

pub fn lease(text: &[u8]) -> Body {
    let holder = member(text, b"spec", b"holderIdentity");
    let seconds = str::from_utf8(member(text, b"spec", b"leaseDurationSeconds"));
    Body {
        digest: if holder.len() > 2 {
            digest(holder).max(1)
        } else {
            0
        },
        is_tied_to_a_version: true,
        sets_status: false,
        is_empty: false,
        is_filled_in: false,
        lease_seconds: seconds.ok().and_then(|it| it.parse().ok()).unwrap_or(0),
    }
}

fn member<'a>(object: &'a [u8], part: &[u8], name: &[u8]) -> &'a [u8] {
    let find = |text, name| Members::find(text, name).ok().flatten();
    let start = find(object, part).and_then(|part| find(part, name));
    start
        .and_then(|it| json::value(it).ok())
        .unwrap_or_default()
}
