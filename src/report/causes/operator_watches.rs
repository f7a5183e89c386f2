//! Which resources the operator itself watches, and which it has been refused.

use foldhash::HashMap;
use http::StatusCode;

use crate::{api::resource::Resource, engine::ScopeHash};

const MAX_RESOURCES: usize = 512;

/// What the apiserver has said to the operator's watches of one resource.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WatchAccess {
    /// At least one watch was accepted, in any namespace.
    Allowed,
    /// A watch got 403, and none has been accepted.
    Forbidden,
}

/// The resources that the operator has tried to watch.
#[derive(Default)]
pub struct OperatorWatches(HashMap<ScopeHash, WatchAccess>);

impl OperatorWatches {
    /// Notes that a watch of `resource` got a reply with `code`.
    pub fn record(&mut self, resource: Resource<'_>, code: StatusCode) {
        if self.0.len() >= MAX_RESOURCES {
            return;
        }
        let key = ScopeHash::of(resource);
        // A watch over WebSocket is accepted with 101.
        if code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS {
            self.0.insert(key, WatchAccess::Allowed);
        } else if code == StatusCode::FORBIDDEN {
            self.0.entry(key).or_insert(WatchAccess::Forbidden);
        }
    }

    /// Whether the operator has been refused a watch of `resource`, and has never opened one.
    pub fn is_forbidden(&self, resource: Resource<'_>) -> bool {
        self.0.get(&ScopeHash::of(resource)) == Some(&WatchAccess::Forbidden)
    }
}
