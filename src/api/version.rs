//! The `resourceVersion` of an object or a list.
//!
//! On the wire a version is a string. kube-apiserver puts etcd's revision in it, so the versions of
//! one resource type can be ordered as integers, for as long as etcd is not restored from a backup.
//! In a request, `0` means any version and so names none.

use std::{fmt, num::NonZeroU64};

use super::Unreadable;

/// A `resourceVersion` that is a positive integer. Compare only those of one resource type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceVersion(NonZeroU64);

impl ResourceVersion {
    /// The lowest version there is.
    pub const FIRST: Self = Self(NonZeroU64::MIN);

    /// The version as a number.
    pub fn get(self) -> u64 {
        self.0.get()
    }

    /// The lowest version that is newer than this one.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// Reads a version. Fails for `0`, and for anything that is not a decimal number.
    pub fn parse(text: &[u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(text).map_err(|_| Unreadable)?;
        text.parse().map(Self).map_err(|_| Unreadable)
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
