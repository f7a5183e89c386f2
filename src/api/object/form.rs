//! The forms that one object takes on the wire. Only objects of one form can be compared.
//!
//! What the apiserver shows of a stored object depends on the request:
//!
//! - Two API versions of a CRD can show different fields.
//! - `Accept` picks the encoding. It can also ask for the metadata only, for a table, or for fields
//!   to be left out, as with `drop=metadata.managedFields`.
//! - `/status` shows the whole object. `/scale` shows a Scale, with the object's uid and version.

use std::hash::{BuildHasher, Hash};

use http::{HeaderMap, header};

use crate::api::{
    media::{Encoding, may_omit_fields},
    route::Route,
};

/// How the `apiVersion` of a Table or a PartialObjectMetadata starts.
pub(super) const META_GROUP_PREFIX: &str = "meta.k8s.io/";
/// The `apiVersion` of a reply that holds only an object's metadata.
pub(super) const METADATA_API_VERSION: &str = "meta.k8s.io/v1";
/// The `kind` of a reply that holds only an object's metadata.
pub(super) const METADATA_KIND: &str = "PartialObjectMetadata";

/// How much of the stored object is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// The whole object.
    Full,
    /// The metadata only, as a `meta.k8s.io/v1` PartialObjectMetadata.
    Metadata,
    /// What a subresource such as `/scale` shows, or an `Accept` that may omit fields. Only the
    /// version is sure to be the stored object's.
    Partial,
    /// Anything else that has the stored object's metadata, such as an item of unknown type.
    Other,
}

impl Shape {
    /// The shape of the items in a list of `kind`, for items that don't name their own type.
    pub fn of_items(kind: &str) -> Self {
        match kind.strip_suffix("List") {
            // The kind alone does not tell which API version of PartialObjectMetadata this is.
            Some(METADATA_KIND) => Self::Other,
            None | Some("") => Self::Other,
            Some(_) => Self::Full,
        }
    }
}

/// One way in which an object is shown: an API version, an encoding and a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub encoding: Encoding,
    pub shape: Shape,
    /// A hash of the API version. For [`Shape::Partial`] and [`Shape::Other`], which each stand for
    /// several types, it also covers whatever tells those apart.
    variant: u64,
}

impl Form {
    /// Whether `whole` shows a whole object, and this form shows just the metadata of that.
    pub(super) fn is_metadata_of(self, whole: Self) -> bool {
        self.shape == Shape::Metadata
            && whole.shape == Shape::Full
            && self.encoding == whole.encoding
            && self.variant == whole.variant
    }

    /// The form of a YAML reply that has this form once it is converted to JSON.
    pub(super) fn in_yaml(self) -> Self {
        let shape = match self.shape {
            Shape::Partial => Shape::Partial,
            Shape::Full | Shape::Metadata | Shape::Other => Shape::Other,
        };
        Self {
            encoding: Encoding::Yaml,
            shape,
            variant: hash((self.variant, self.shape as u8)),
        }
    }
}

/// What a request says about the form of the objects in its reply. The reply says the rest.
#[derive(Clone, Copy, Debug)]
pub struct ExpectedForm {
    /// A hash of the API version in the request's path.
    api_version: u64,
    /// Set if the objects are [`Shape::Partial`].
    partial: Option<WhyPartial>,
}

#[derive(Clone, Copy, Debug, Hash)]
enum WhyPartial {
    /// The request is on a subresource other than `/status`.
    Subresource,
    /// The `Accept` headers may omit fields. Other headers may omit other fields, hence their hash.
    Accept(u64),
}

impl ExpectedForm {
    /// For a request whose `Accept` omits no fields. `subresource` is empty for the object itself.
    pub fn new(api_version: &str, subresource: &str) -> Self {
        let partial = match subresource {
            "" | "status" => None,
            _ => Some(WhyPartial::Subresource),
        };
        Self {
            api_version: hash(api_version),
            partial,
        }
    }

    /// For any request, given its route and its headers.
    pub fn of_request(route: &Route<'_>, headers: &HeaderMap) -> Self {
        let mut expected_form = Self::new(route.version, route.subresource);
        if may_omit_fields(headers) {
            let accepted: Vec<_> = headers.get_all(header::ACCEPT).iter().collect();
            expected_form.partial = Some(WhyPartial::Accept(hash(accepted)));
        }
        expected_form
    }

    /// The form with that encoding and shape, at the request's API version.
    pub fn form(&self, encoding: Encoding, shape: Shape) -> Form {
        Form {
            encoding,
            shape,
            variant: self.api_version,
        }
    }

    /// Whether `form` shows a whole object at the request's API version.
    pub fn is_whole(&self, form: Form) -> bool {
        form == self.form(form.encoding, Shape::Full)
    }

    /// The form of a list's item that names no type. `shape` is what the list's kind implies.
    pub(super) fn form_of_item(&self, encoding: Encoding, shape: Shape) -> Form {
        if self.partial.is_some() {
            return self.form_of_type(encoding, "", "");
        }
        self.form(encoding, shape)
    }

    /// The form of an object that has this `apiVersion` and `kind`.
    pub(super) fn form_of_type(&self, encoding: Encoding, api_version: &str, kind: &str) -> Form {
        let specific_to_type = |shape| Form {
            encoding,
            shape,
            variant: hash((self.api_version, self.partial, api_version, kind)),
        };
        if self.partial.is_some() {
            specific_to_type(Shape::Partial)
        } else if api_version == METADATA_API_VERSION && kind == METADATA_KIND {
            self.form(encoding, Shape::Metadata)
        } else if api_version.starts_with(META_GROUP_PREFIX) || kind.is_empty() {
            specific_to_type(Shape::Other)
        } else {
            self.form(encoding, Shape::Full)
        }
    }
}

/// A fast hash of 64 bits is enough here. Its only inputs are the few types and versions that the
/// cluster serves and the operator asks for.
fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
