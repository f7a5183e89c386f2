//! Logs the cause when an HTTP/2 request is refused for the length of its URL.
//!
//! h2 resets such a stream with PROTOCOL_ERROR before any code of ours sees it, so the caller can
//! get no `Status`. The only trace is one of h2's debug events, which quotes the URL.

use std::fmt::Debug;

use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{Layer, layer::Context};

use super::oversized::Oversized;

/// A tracing layer that logs a warning when h2 refuses a long URL. It hides every event of
/// [`Self::TARGET`].
pub struct LongUrlWarning;

impl LongUrlWarning {
    /// The target whose debug events must be let through to this layer.
    pub const TARGET: &str = "h2::server";
}

impl<S: Subscriber> Layer<S> for LongUrlWarning {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if !event.metadata().target().starts_with(Self::TARGET) {
            return true;
        }
        let mut is_long_url = false;
        event.record(&mut |_: &Field, value: &dyn Debug| {
            is_long_url |= format!("{value:?}").ends_with("uri too long");
        });
        // The warning is logged from a task, since a subscriber must not log while it handles an event.
        if is_long_url && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { Oversized::Url.log() });
        }
        false
    }
}
