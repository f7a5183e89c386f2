//! The words that the ledger and the planner share about own watches.

use std::time::Instant;

use super::key::{ObjectKey, ResourceKey};
use crate::api::{media::Encoding, object::Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchId(pub u64);

impl WatchId {
    /// What an object rests on that may not be watched: only `--max-stale` limits its proofs.
    pub const NONE: Self = Self(0);
}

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

/// An object that a repeated request needs watched, or with an empty name, a collection.
#[derive(Clone, Debug)]
pub struct Need {
    pub key: ObjectKey,
    pub flavor: Flavor,
    /// A watch of another flavor does not do.
    pub is_picky: bool,
    /// Its neighbours are busy and of no interest, so it is watched alone.
    pub is_narrow: bool,
}

impl Need {
    /// Any watch that covers it will do.
    pub fn any(key: ObjectKey, version: &str, is_narrow: bool) -> Self {
        let (version, encoding) = (version.to_owned(), Encoding::Json);
        Self {
            key,
            flavor: Flavor { version, encoding },
            is_picky: false,
            is_narrow,
        }
    }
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
