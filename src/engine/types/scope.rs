//! Which objects an own watch covers, and which it is asked to cover.

use super::key::{ObjectKey, ResourceKey};
use crate::api::{media::Encoding, object::Form};

/// Which of a resource's objects a watch sees. `None` means all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// What an open watch delivers.
#[derive(Clone, Debug)]
pub struct Coverage {
    pub resource: ResourceKey,
    pub scope: Scope,
    /// The form of its objects. `None` for a kind without a status subresource, whose watch shows
    /// only metadata.
    pub form: Option<Form>,
}

/// The watch that a repeated request needs before it can be answered.
#[derive(Clone, Debug)]
pub struct WatchNeed {
    /// The object to watch. With an empty name, the collection.
    pub key: ObjectKey,
    pub form: RequestedForm,
    /// A watch in another form would not do.
    pub needs_this_form: bool,
    /// The object's neighbours are busy and of no interest, so the watch selects its name.
    pub is_watched_alone: bool,
}

/// The API version and the encoding that a watch asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestedForm {
    pub version: String,
    pub encoding: Encoding,
}

impl WatchNeed {
    /// A need that any watch of the object meets. A new watch would use this API version.
    pub fn in_any_form(key: ObjectKey, version: &str) -> Self {
        Self {
            key,
            form: RequestedForm {
                version: version.to_owned(),
                encoding: Encoding::Json,
            },
            needs_this_form: false,
            is_watched_alone: false,
        }
    }
}

impl Scope {
    /// Whether the watch sees this object.
    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.namespace.as_deref().is_none_or(|own| own == namespace)
            && self.name.as_deref().is_none_or(|own| own == name)
    }

    /// Whether the watch sees every object that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}

impl Coverage {
    /// Whether the watch delivers all that `other` does, in the same form.
    pub fn includes(&self, other: &Self) -> bool {
        self.resource == other.resource
            && self.form == other.form
            && self.scope.includes(&other.scope)
    }
}
