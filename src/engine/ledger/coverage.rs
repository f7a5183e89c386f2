//! Which objects an own watch sees, and in which form.

use crate::{api::object::Form, engine::key::ResourceKey};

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
