//! The plain data that the rest of the engine shares. Nothing here decides anything.

mod answer;
mod class;
mod id;
mod incoming;
mod key;
mod observation;
mod packed;
mod reason;
mod right;
mod scope;
mod settings;

pub use answer::{Answer, Head, copy_headers};
pub use class::Class;
pub use id::{ConnectionId, Identity, RequestId, WatchId};
pub use incoming::{Caller, Incoming};
pub use key::{ObjectKey, ResourceKey, ResourceSet, ScopeHash};
pub use observation::{Observation, ObservedList};
pub use packed::{Dictionary, LARGEST_PACKED, Packed};
pub use reason::Reason;
pub use right::MissingRight;
pub use scope::{Coverage, FieldSelector, RequestedForm, Scope, WatchNeed};
pub use settings::{QUIET_MAX_STALE, Settings, USUAL_STRETCH};
