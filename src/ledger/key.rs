//! How the ledger names resources and objects. No name holds an API version.

use std::{borrow::Borrow, sync::Arc};

use crate::api::resource::Resource;

/// `group/plural`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceKey(Arc<str>);

impl ResourceKey {
    pub fn new(resource: Resource<'_>) -> Self {
        Self([resource.group, resource.plural].join("/").into())
    }

    pub fn resource(&self) -> Resource<'_> {
        let (group, plural) = self.0.split_once('/').unwrap_or_default();
        Resource { group, plural }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for ResourceKey {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// `group/plural/namespace/name`. With an empty name it stands for the whole resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(Box<str>);

impl Key {
    pub fn new(resource: Resource<'_>, namespace: &str, name: &str) -> Self {
        Self(
            [resource.group, resource.plural, namespace, name]
                .join("/")
                .into(),
        )
    }

    /// Spells a key into `buffer`, for looking up what is mostly not there.
    pub fn spell<'b>(
        buffer: &'b mut String,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> &'b str {
        buffer.clear();
        buffer.extend([resource, "/", namespace, "/", name]);
        buffer
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The resource, the namespace and the name.
    pub fn parts(&self) -> (Resource<'_>, &str, &str) {
        Self::parts_of(&self.0)
    }

    /// The same, for a key that was only [spelled](Self::spell).
    pub fn parts_of(key: &str) -> (Resource<'_>, &str, &str) {
        let (mut slashes, mut start) = (memchr::memchr_iter(b'/', key.as_bytes()), 0);
        let [group, plural, namespace] = [(); 3].map(|()| {
            let end = slashes.next().unwrap_or_default();
            key.get(std::mem::replace(&mut start, end + 1)..end)
                .unwrap_or_default()
        });
        (
            Resource { group, plural },
            namespace,
            key.get(start..).unwrap_or_default(),
        )
    }

    /// The text of its [`ResourceKey`].
    pub fn resource(&self) -> &str {
        let end = memchr::memchr_iter(b'/', self.0.as_bytes()).nth(1);
        &self.0[..end.unwrap_or(self.0.len())]
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}
