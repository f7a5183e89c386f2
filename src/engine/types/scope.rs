//! Which objects an own watch covers, and which it is asked to cover.

use super::key::{ObjectKey, ResourceKey};
use crate::api::{media::Encoding, object::Form};

/// Which of a resource's objects a watch sees. `None` means all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// The field selector of a list. Such a watch backs that list and no single object, since the
    /// proxy does not know which objects a selector holds.
    pub fields: Option<FieldSelector>,
}

/// A list's field selector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldSelector {
    pub text: String,
    /// The same text can select other objects in another version of a custom resource.
    pub api_version: String,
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
    /// For a list that selects no one name: its field selector, if it has one.
    pub fields: Option<FieldSelector>,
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
            fields: None,
            form: RequestedForm {
                version: version.to_owned(),
                encoding: Encoding::Json,
            },
            needs_this_form: false,
            is_watched_alone: false,
        }
    }

    /// The narrowest scope that meets the need.
    pub fn scope(&self) -> Scope {
        Scope::of(&self.key, self.fields.as_ref())
    }
}

impl Scope {
    /// The scope of one object, or of a collection if the key's name is empty.
    pub fn of(key: &ObjectKey, fields: Option<&FieldSelector>) -> Self {
        let part = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Self {
            namespace: part(key.namespace()),
            name: part(key.name()),
            fields: fields.cloned(),
        }
    }

    /// All objects of this scope's namespace, or of the cluster if it has none.
    pub fn whole_namespace(&self) -> Self {
        Self {
            namespace: self.namespace.clone(),
            ..Self::default()
        }
    }

    /// Whether it selects by a name or by other fields.
    pub fn is_narrow(&self) -> bool {
        self.name.is_some() || self.fields.is_some()
    }

    /// Whether the watch sees this object.
    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.namespace.as_deref().is_none_or(|own| own == namespace)
            && self.name.as_deref().is_none_or(|own| own == name)
            && self.fields.is_none()
    }

    /// Whether the watch sees every object that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
            && (self.fields.is_none() || self.fields == other.fields)
    }
}

impl Coverage {
    /// Whether the watch delivers all that `other` does, in the same form.
    pub fn includes(&self, other: &Self) -> bool {
        // No object rests on a watch with a field selector, so its form does not matter.
        let has_form = self.form == other.form || other.scope.fields.is_some();
        self.resource == other.resource && has_form && self.scope.includes(&other.scope)
    }
}
