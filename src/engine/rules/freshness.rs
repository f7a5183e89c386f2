//! Whether a reply was overtaken on its way, and how long it may be repeated.
//!
//! Replies and events come over several connections, in any order. So a reply can be out of date
//! when it arrives. Objects, kept lists and Leases each have a [`Freshness`] to find that out.

use std::time::Duration;

use crate::{api::ResourceVersion, engine::types::Settings};

/// What has been seen of one object or one resource, and in which order.
#[derive(Clone, Copy, Default)]
pub struct Freshness {
    newest: Option<ResourceVersion>,
    last_version: Checkpoint,
    last_doubt: Checkpoint,
}

/// A point in what one [`Freshness`] has seen. Take one when a request is sent.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checkpoint(u64);

impl Freshness {
    /// Takes in a version, which may be older than one that is known.
    pub fn saw(&mut self, version: ResourceVersion) {
        self.newest = self.newest.max(Some(version));
        self.last_version = self.next_checkpoint();
    }

    /// Takes in a possible change that came without a resourceVersion, such as a 404.
    pub fn doubt(&mut self) {
        self.last_doubt = self.next_checkpoint();
    }

    /// The highest version that has been seen.
    pub fn newest(&self) -> Option<ResourceVersion> {
        self.newest
    }

    /// The present point.
    pub fn checkpoint(&self) -> Checkpoint {
        self.last_version.max(self.last_doubt)
    }

    /// Whether a change without a version may have come after `checkpoint`.
    pub fn is_doubted_since(&self, checkpoint: Checkpoint) -> bool {
        self.last_doubt > checkpoint
    }

    /// Whether something that was seen after `checkpoint` may be newer than a reply at `version`.
    pub fn has_overtaken(&self, checkpoint: Checkpoint, version: ResourceVersion) -> bool {
        let may_have_seen_newer = self.last_version > checkpoint && self.newest > Some(version);
        may_have_seen_newer || self.is_doubted_since(checkpoint)
    }

    /// Forgets the highest version, unless a version has been seen after `checkpoint`. After a
    /// restore of etcd it would otherwise stay ahead of every real one.
    pub fn forget_versions_up_to(&mut self, checkpoint: Checkpoint) {
        if self.last_version <= checkpoint {
            self.newest = None;
        }
    }

    fn next_checkpoint(&self) -> Checkpoint {
        Checkpoint(self.checkpoint().0 + 1)
    }
}

/// What would tell the proxy that a kept reply has become wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// An own watch would.
    OwnWatch,
    /// It can't become wrong, since its URL has a hash of its content.
    Immutable,
    /// Nothing would. Only `--max-stale` allows such an answer.
    Nothing,
}

/// For how long after its request was sent a reply may be repeated.
///
/// Even a watch does not show everything: admission can pick out one object, which no spot check
/// finds. So every reply expires at `--max-age`.
pub fn lifetime(backing: Backing, settings: &Settings) -> Duration {
    match backing {
        Backing::OwnWatch | Backing::Immutable => settings.max_age,
        Backing::Nothing => settings.max_stale.unwrap_or_default().min(settings.max_age),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> ResourceVersion {
        ResourceVersion::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn only_what_is_seen_after_the_request_was_sent_overtakes_its_reply() {
        let mut freshness = Freshness::default();
        freshness.saw(version("9"));
        freshness.doubt();
        let sent = freshness.checkpoint();
        assert!(!freshness.has_overtaken(sent, version("5")));

        freshness.saw(version("10"));
        assert!(freshness.has_overtaken(sent, version("9")));
        assert!(!freshness.has_overtaken(sent, version("10")));

        freshness.doubt();
        assert!(freshness.has_overtaken(sent, version("11")));
    }
}
