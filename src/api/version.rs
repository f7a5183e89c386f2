//! The `resourceVersion` of an object or a list.

use std::{fmt, num::NonZeroU64};

use super::Unreadable;

/// Those of one resource type are ordered, for as long as etcd is not restored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceVersion(NonZeroU64);

impl ResourceVersion {
    pub const FIRST: Self = Self(NonZeroU64::MIN);

    pub fn get(self) -> u64 {
        self.0.get()
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn parse(text: &[u8]) -> Result<Self, Unreadable> {
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        number.map(Self).ok_or(Unreadable)
    }
}

impl fmt::Display for ResourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for ResourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
