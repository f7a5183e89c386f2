//! How wide a new watch should be, so that it costs the cluster less than it saves.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::{context::Context, scopes::Existing};
use crate::engine::types::{ResourceKey, Scope, WatchNeed};

/// From this many namespaces on, one watch of the whole cluster is cheaper.
const MANY_NAMESPACES: usize = 3;
/// Where a wide watch would cost too much, at most this many narrower ones stand in for it.
const MOST_NARROWER_WATCHES: usize = 16;
/// How long a costly watch stays stopped: at first, and if it proves costly again.
const FIRST_PAUSE: Duration = Duration::from_hours(1);
const LATER_PAUSE: Duration = Duration::from_hours(12);
const MAX_STOPPED: usize = 1024;

/// A watch that has brought more events than it saved requests.
struct Stopped {
    resource: ResourceKey,
    scope: Scope,
    until: Instant,
}

/// Chooses the scopes that are worth watching.
#[derive(Default)]
pub struct Breadth {
    /// The latest is last.
    stopped: Vec<Stopped>,
}

impl Breadth {
    /// The scopes that would meet a need, from the widest to the narrowest. Empty if none is worth it.
    pub fn scopes_for(
        &self,
        need: &WatchNeed,
        existing: &[Existing<'_>],
        cx: &Context<'_>,
    ) -> Vec<Scope> {
        let narrowest = need.scope();
        if need.is_watched_alone {
            return vec![narrowest];
        }
        let mut scopes = Vec::new();
        if cx.store.in_use.are_many(need.key.resource(), cx.now) {
            if is_widespread(existing, &narrowest) {
                scopes.push(Scope::default());
            }
            scopes.push(narrowest.whole_namespace());
        }
        scopes.push(narrowest);

        let resource = ResourceKey::new(need.key.resource());
        let wanted = scopes.len();
        scopes.retain(|scope| self.allows(&resource, scope, cx));
        if scopes.len() < wanted && existing.len() >= MOST_NARROWER_WATCHES {
            scopes.clear();
        }
        scopes
    }

    /// Whether a watch of this scope may start now.
    pub fn allows(&self, resource: &ResourceKey, scope: &Scope, cx: &Context<'_>) -> bool {
        if cx.store.settings.node_agent && !is_about_one_node(scope) {
            return false;
        }
        // A wider watch would bring the same events, and more.
        !self.stopped.iter().any(|stopped| {
            cx.now < stopped.until
                && stopped.resource == *resource
                && scope.includes(&stopped.scope)
        })
    }

    /// Keeps a costly watch from starting again for a while.
    pub fn pause(&mut self, resource: ResourceKey, scope: Scope, now: Instant) {
        let is_same = |stopped: &Stopped| stopped.resource == resource && stopped.scope == scope;
        let pause = match self.stopped.iter().position(is_same) {
            Some(earlier) => {
                self.stopped.remove(earlier);
                LATER_PAUSE
            }
            None => FIRST_PAUSE,
        };
        if self.stopped.len() >= MAX_STOPPED {
            self.stopped.remove(0);
        }
        self.stopped.push(Stopped {
            resource,
            scope,
            until: now + pause,
        });
    }
}

fn is_widespread(existing: &[Existing<'_>], new: &Scope) -> bool {
    let mut namespaces = HashSet::from_iter([&new.namespace]);
    for watch in existing {
        if watch.suits {
            namespaces.insert(&watch.scope.namespace);
        }
    }
    namespaces.len() >= MANY_NAMESPACES
}

/// Whether the scope holds only an object that the agent has asked for, or only one node's pods.
fn is_about_one_node(scope: &Scope) -> bool {
    let mut terms = scope
        .fields
        .iter()
        .flat_map(|fields| fields.text.split(','));
    scope.name.is_some() || terms.any(|term| term.starts_with("spec.nodeName="))
}
