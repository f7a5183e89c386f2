//! How the engine names resources and objects. No name holds an API version.

use std::{borrow::Borrow, fmt, hash::BuildHasher, sync::Arc};

use crate::api::resource::Resource;

/// `group/plural`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceKey(Arc<str>);

/// `group/plural/namespace/name`, so that those of one namespace sort together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey(Arc<str>);

/// The resources that a change concerns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kinds {
    One(ResourceKey),
    Custom,
    All,
}

/// A hash that stands for an object, a label or some [`Kinds`]. It is fast, and names can be
/// picked to collide, so use it only where a collision costs a forward. Elsewhere use an `Id`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScopeHash(u64);

impl ResourceKey {
    pub fn new(resource: Resource<'_>) -> Self {
        Self([resource.group, resource.plural].join("/").into())
    }

    pub fn resource(&self) -> Resource<'_> {
        let (group, plural) = cut(&self.0);
        Resource { group, plural }
    }
}

impl ObjectKey {
    pub fn new(resource: Resource<'_>, namespace: &str, name: &str) -> Self {
        Self(Self::spell(&mut String::with_capacity(128), resource, namespace, name).into())
    }

    /// For looking up what is mostly not there, without allocating.
    pub fn spell<'b>(
        buffer: &'b mut String,
        of: Resource<'_>,
        namespace: &str,
        name: &str,
    ) -> &'b str {
        buffer.clear();
        buffer.extend([of.group, "/", of.plural, "/", namespace, "/", name]);
        buffer
    }

    /// Sorts just before the keys in a namespace, or in all if it is empty, and begins each.
    pub fn prefix(resource: Resource<'_>, namespace: &str) -> Self {
        let key = Self::new(resource, namespace, "");
        key.0[..key.0.len() - usize::from(namespace.is_empty())].into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn resource(&self) -> Resource<'_> {
        let (group, rest) = cut(&self.0);
        let (plural, _) = cut(rest);
        Resource { group, plural }
    }

    pub fn namespace(&self) -> &str {
        self.place().0
    }

    pub fn name(&self) -> &str {
        self.place().1
    }

    fn place(&self) -> (&str, &str) {
        cut(cut(cut(&self.0).1).1)
    }
}

/// At the first slash. The parts are so short that a plain loop beats a search.
fn cut(text: &str) -> (&str, &str) {
    match text.bytes().position(|byte| byte == b'/') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    }
}

impl From<&str> for ObjectKey {
    fn from(spelled: &str) -> Self {
        Self(spelled.into())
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

impl Kinds {
    /// Those that the CRD of this name defines. Without a name it could be any.
    pub fn defined_by(name: &str) -> Self {
        match name.split_once('.') {
            Some((plural, group)) => Self::One(ResourceKey::new(Resource { group, plural })),
            None => Self::Custom,
        }
    }

    pub fn include(&self, resource: Resource<'_>) -> bool {
        match self {
            Self::One(own) => own.resource() == resource,
            Self::Custom => !resource.is_built_in(),
            Self::All => true,
        }
    }

    pub fn reach(&self) -> ScopeHash {
        match self {
            Self::One(key) => ScopeHash::of(key.resource()),
            Self::Custom => ScopeHash(1),
            Self::All => ScopeHash(0),
        }
    }
}

impl ScopeHash {
    pub fn of(name: impl std::hash::Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(name))
    }

    pub fn index_below(self, count: usize) -> usize {
        self.0 as usize % count
    }

    /// Stands for all objects in a namespace, or for all that are in none.
    pub fn namespace(name: &str) -> Self {
        Self::of(("namespace", name))
    }

    /// Stands for the objects of any resource that have this one's namespace and name.
    pub fn namesakes(key: &ObjectKey) -> Self {
        Self::of(("name", key.namespace(), key.name()))
    }

    pub fn uid(uid: &str) -> Self {
        Self::of(("uid", uid))
    }

    /// Stands for one object or another of the resource.
    pub fn within(resource: Resource<'_>) -> Self {
        Self::of((resource, "within"))
    }

    /// All that take in the whole resource.
    pub fn around(resource: Resource<'_>) -> impl Iterator<Item = Self> {
        let custom = (!resource.is_built_in()).then(|| Kinds::Custom.reach());
        [Self::of(resource), Kinds::All.reach()]
            .into_iter()
            .chain(custom)
    }

    /// All that take in the object.
    pub fn over(key: &ObjectKey) -> impl Iterator<Item = Self> {
        Self::around(key.resource()).chain([Self::of(key)])
    }
}
