//! The forms that one object takes on the wire. Only objects of one form can be compared.

use std::hash::BuildHasher;

use http::{HeaderMap, header};

use super::{META_GROUP, METADATA_TYPE};
use crate::api::{
    media::{Encoding, may_omit_fields},
    route::Route,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Full,
    /// A `meta.k8s.io/v1` PartialObjectMetadata.
    Metadata,
    /// What a subresource such as `/scale` shows, or an `Accept` that may omit fields. Only its
    /// version is sure to be the object's.
    Partial,
    /// Another view that has the object's metadata.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub encoding: Encoding,
    pub shape: Shape,
    /// Tells API versions apart, and the types within a shape that has several.
    variant: u64,
}

impl Form {
    /// Whether `other` is the metadata of this form.
    pub(super) fn yields(self, other: Self) -> bool {
        self.shape == Shape::Full
            && other
                == Self {
                    shape: Shape::Metadata,
                    ..self
                }
    }

    pub(super) fn in_yaml(self) -> Self {
        let shape = if self.shape == Shape::Partial {
            Shape::Partial
        } else {
            Shape::Other
        };
        Self {
            encoding: Encoding::Yaml,
            shape,
            variant: hash((self.variant, self.shape as u8)),
        }
    }
}

/// What the request says about the objects in its reply.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    api_version: u64,
    /// Set if the objects are [`Shape::Partial`], and tells one such request from another.
    partial: Option<u64>,
}

impl Origin {
    pub fn new(api_version: &str, subresource: &str) -> Self {
        Self {
            api_version: hash(api_version),
            partial: (!matches!(subresource, "" | "status")).then_some(0),
        }
    }

    pub fn of_request(route: &Route<'_>, headers: &HeaderMap) -> Self {
        let mut origin = Self::new(route.version, route.subresource);
        if may_omit_fields(headers) {
            let accepted: Vec<_> = headers.get_all(header::ACCEPT).iter().collect();
            origin.partial = Some(hash(accepted));
        }
        origin
    }

    pub fn form(&self, encoding: Encoding, shape: Shape) -> Form {
        Form {
            encoding,
            shape,
            variant: self.api_version,
        }
    }

    /// Whether `form` is that of a whole object at this API version.
    pub fn is_whole(&self, form: Form) -> bool {
        form == self.form(form.encoding, Shape::Full)
    }

    /// For a list's item, which has no type. `shape` is what the list's own kind implies.
    pub(super) fn form_of_item(&self, encoding: Encoding, shape: Shape) -> Form {
        match self.partial {
            Some(_) => self.form_of_type(encoding, "", ""),
            None => self.form(encoding, shape),
        }
    }

    pub(super) fn form_of_type(&self, encoding: Encoding, api_version: &str, kind: &str) -> Form {
        let typed = |shape| Form {
            encoding,
            shape,
            variant: hash((self.api_version, self.partial, api_version, kind)),
        };
        if self.partial.is_some() {
            typed(Shape::Partial)
        } else if (api_version, kind) == METADATA_TYPE {
            self.form(encoding, Shape::Metadata)
        } else if api_version.starts_with(META_GROUP) || kind.is_empty() {
            typed(Shape::Other)
        } else {
            self.form(encoding, Shape::Full)
        }
    }
}

impl Shape {
    /// The shape of the items in a list of `kind`.
    pub fn of_items(kind: &str) -> Self {
        match kind.strip_suffix("List") {
            None | Some("" | "PartialObjectMetadata") => Self::Other,
            Some(_) => Self::Full,
        }
    }
}

/// Only the few types and versions that the cluster serves, and the operator asks for, are hashed.
fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
