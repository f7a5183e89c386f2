//! The words that the ledger and the planner share about own watches.

use std::time::Instant;

use super::key::{ObjectKey, ResourceKey};
use crate::api::{media::Encoding, object::Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchId(pub u64);

/// Which of a resource's objects a watch sees. `None` means all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Coverage {
    pub resource: ResourceKey,
    pub scope: Scope,
    /// `None` for a kind without a status subresource, whose watch shows only metadata.
    pub form: Option<Form>,
}

/// An object that a repeated request needs watched.
#[derive(Clone, Debug)]
pub struct Need {
    pub key: ObjectKey,
    pub flavor: Flavor,
    /// A watch of another flavor does not do.
    pub is_picky: bool,
}

/// The API version and the encoding that a watch asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flavor {
    pub version: String,
    pub encoding: Encoding,
}

/// Where a stream's first version came from.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// A list that was sent at this time.
    Listed(Instant),
    /// The watch that it renews.
    Renewing(WatchId),
    /// A list too, but there are proofs to carry over from the watch's last stream.
    Resumed,
}

impl Scope {
    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.namespace.as_deref().is_none_or(|own| own == namespace)
            && self.name.as_deref().is_none_or(|own| own == name)
    }

    pub fn includes(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}

impl Coverage {
    pub fn includes(&self, other: &Self) -> bool {
        self.resource == other.resource
            && self.form == other.form
            && self.scope.includes(&other.scope)
    }
}
