//! How the engine names resources and objects. No name holds an API version, since all versions
//! of a resource show the same stored objects.

use std::{
    borrow::Borrow,
    fmt,
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use crate::api::{id::Id, resource::Resource};

/// A resource, as `group/plural`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceKey(Arc<str>);

/// An object, as `group/plural/namespace/name`, so that the objects of one namespace sort together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey(Arc<str>);

/// The resources that a change concerns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResourceSet {
    One(ResourceKey),
    /// All that are not built into the apiserver.
    Custom,
    All,
}

/// A hash that stands for an object, a namespace, a label or some resources.
///
/// It is fast, and names can be picked to collide. So use it only where a collision costs a
/// forward. Elsewhere use an [`Id`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScopeHash(u64);

impl ResourceKey {
    /// An owned copy of the resource's name.
    pub fn new(resource: Resource<'_>) -> Self {
        Self([resource.group, resource.plural].join("/").into())
    }

    /// Its group and its plural.
    pub fn resource(&self) -> Resource<'_> {
        let (group, plural) = split_at_slash(&self.0);
        Resource { group, plural }
    }
}

impl ObjectKey {
    /// The namespace is empty for a cluster-scoped object, and the name for a whole collection.
    pub fn new(resource: Resource<'_>, namespace: &str, name: &str) -> Self {
        let mut buffer = String::with_capacity(128);
        Self(Self::write_to(&mut buffer, resource, namespace, name).into())
    }

    /// Writes a key's text into `buffer`, for a lookup that should not allocate.
    pub fn write_to<'b>(
        buffer: &'b mut String,
        resource: Resource<'_>,
        namespace: &str,
        name: &str,
    ) -> &'b str {
        let Resource { group, plural } = resource;
        buffer.clear();
        buffer.extend([group, "/", plural, "/", namespace, "/", name]);
        buffer
    }

    /// What every key in a namespace begins with, or every key of the resource if that is empty.
    pub fn prefix(resource: Resource<'_>, namespace: &str) -> Self {
        let key = Self::new(resource, namespace, "");
        if namespace.is_empty() {
            let without_last_slash = &key.0[..key.0.len() - 1];
            return without_last_slash.into();
        }
        key
    }

    /// The key's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A hash of the key that can't be made to collide.
    pub fn id(&self) -> Id {
        Self::id_of(self.resource(), self.namespace(), self.name())
    }

    /// The same as [`Self::id`], without building a key.
    pub fn id_of(resource: Resource<'_>, namespace: &str, name: &str) -> Id {
        Id::of((resource, namespace, name))
    }

    /// The object's resource.
    pub fn resource(&self) -> Resource<'_> {
        let (group, rest) = split_at_slash(&self.0);
        let (plural, _) = split_at_slash(rest);
        Resource { group, plural }
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.namespace_and_name().0
    }

    /// Empty for a whole collection.
    pub fn name(&self) -> &str {
        self.namespace_and_name().1
    }

    fn namespace_and_name(&self) -> (&str, &str) {
        let (_group, rest) = split_at_slash(&self.0);
        let (_plural, rest) = split_at_slash(rest);
        split_at_slash(rest)
    }
}

/// Splits at the first slash. The parts are so short that a plain loop beats a search.
fn split_at_slash(text: &str) -> (&str, &str) {
    match text.bytes().position(|byte| byte == b'/') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    }
}

impl From<&str> for ObjectKey {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Borrow<str> for ObjectKey {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ResourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource().fmt(f)
    }
}

impl ResourceSet {
    /// What the CRD of this name defines. Without a name, it could be any custom resource.
    pub fn defined_by(name: &str) -> Self {
        match name.split_once('.') {
            Some((plural, group)) => Self::One(ResourceKey::new(Resource { group, plural })),
            None => Self::Custom,
        }
    }

    /// Whether the resource is in the set.
    pub fn contains(&self, resource: Resource<'_>) -> bool {
        match self {
            Self::One(own) => own.resource() == resource,
            Self::Custom => !resource.is_built_in(),
            Self::All => true,
        }
    }

    /// The hash that stands for the set.
    pub fn scope_hash(&self) -> ScopeHash {
        match self {
            Self::One(key) => ScopeHash::of(key.resource()),
            Self::Custom => ScopeHash::CUSTOM_RESOURCES,
            Self::All => ScopeHash::EVERYTHING,
        }
    }
}

impl ScopeHash {
    /// Stands for all requests.
    pub const EVERYTHING: Self = Self(0);
    /// Stands for all resources that are not built in.
    pub const CUSTOM_RESOURCES: Self = Self(1);
    /// Stands for what says which APIs there are: discovery, schemas, and 404s for whole kinds.
    pub const DISCOVERY: Self = Self(2);

    /// Stands for a resource, an object's key or a label.
    pub fn of(name: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(name))
    }

    /// A place in a table of `count` rows.
    pub fn index_below(self, count: usize) -> usize {
        self.0 as usize % count
    }

    /// Stands for all objects in a namespace, or for all that are in none.
    pub fn namespace(name: &str) -> Self {
        Self::of(("namespace", name))
    }

    /// Stands for the objects of any resource that have this key's namespace and name.
    pub fn same_name_as(key: &ObjectKey) -> Self {
        Self::of(("name", key.namespace(), key.name()))
    }

    /// Stands for the objects of any resource that have this uid.
    pub fn uid(uid: &str) -> Self {
        Self::of(("uid", uid))
    }

    /// Stands for one object or another of the resource, but not for all.
    pub fn some_object_of(resource: Resource<'_>) -> Self {
        Self::of((resource, "within"))
    }

    /// Every hash whose scope includes the whole resource.
    pub fn covering_resource(resource: Resource<'_>) -> impl Iterator<Item = Self> {
        let custom = (!resource.is_built_in()).then_some(Self::CUSTOM_RESOURCES);
        [Self::of(resource), Self::EVERYTHING]
            .into_iter()
            .chain(custom)
    }

    /// Every hash whose scope includes the object.
    pub fn covering_object(key: &ObjectKey) -> impl Iterator<Item = Self> {
        Self::covering_resource(key.resource()).chain([Self::of(key)])
    }
}
