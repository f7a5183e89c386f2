//! The annotation that says of a stored Lease that a proxy has stretched it.

use std::fmt;

pub const ANNOTATION: &str = "kube-hush/stretched";

/// Stored as `from=15 to=135`, in seconds. A client without the sidecar keeps it when it writes its
/// own duration, so it counts only while the Lease's duration is `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub from: u32,
    pub to: u32,
}

impl Mark {
    pub fn parse(text: &str) -> Option<Self> {
        let (from, to) = text.strip_prefix("from=")?.split_once(" to=")?;
        let (from, to) = (from.parse().ok()?, to.parse().ok()?);
        (0 < from && from < to).then_some(Self { from, to })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from={} to={}", self.from, self.to)
    }
}
