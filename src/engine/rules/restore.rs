//! Noticing that etcd has been restored.
//!
//! Versions go back only then, and the own watches say nothing: they wait for a version that is now
//! in the future. There is one rule. A write or a consistent read shows what etcd held after it was
//! sent, so **its version is never below one that was known before it was sent.** Any other reply
//! may just be late.
//!
//! | The version of | Is compared with |
//! |---|---|
//! | An object in a reply or a list | The newest that was known of that object |
//! | A list as a whole, a new object, or a stretched Lease | How far the own watches of its resource had come |
//! | A relist, or the list before a watch resumes | How far that watch had come |
//!
//! A restore ends all own watches of the resource, and every proof.

use crate::api::ResourceVersion;

/// What a version says about etcd.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum History {
    Unbroken,
    Restored,
}

/// The rule. `shown` is from a write or a consistent read, and `known_before` from before that was sent.
pub fn compare(shown: ResourceVersion, known_before: Option<ResourceVersion>) -> History {
    if Some(shown) < known_before {
        History::Restored
    } else {
        History::Unbroken
    }
}

/// What was known of an object and its watches before a request on it was sent.
pub struct KnownBefore {
    /// The object's newest version.
    pub object: Option<ResourceVersion>,
    /// How far the own watches had come, if the reply's version can't be older than that.
    ///
    /// It can't if the request created the object. Nor can it if the version is new to the proxy
    /// although the own watch follows the object, since that watch skips no version.
    pub watch: Option<ResourceVersion>,
}

/// The rule, for the reply to a request on one object.
pub fn in_reply(shown: ResourceVersion, known: &KnownBefore) -> History {
    compare(shown, known.object.max(known.watch))
}
