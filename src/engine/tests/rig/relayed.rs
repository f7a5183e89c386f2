//! The operator's own watch and lists, which pass through the engine.

use std::time::Instant;

use http::{HeaderMap, Method, StatusCode};

use super::{
    Rig, View, note,
    server::{Change, namespace},
};
use crate::api::route::Route;

impl Rig {
    pub fn relay(&mut self, path: &str, query: &str, body: &str) {
        self.relay_since(self.now, path, query, body);
    }

    /// For a request that was sent at `sent`.
    pub(super) fn relay_since(&mut self, sent: Instant, path: &str, query: &str, body: &str) {
        let (route, headers) = (Route::parse(&Method::GET, path, query), HeaderMap::new());
        self.enter(|engine, now| {
            let inspection =
                engine.begin_inspection(&route, &headers, sent, StatusCode::OK, &headers, now);
            inspection
                .into_iter()
                .for_each(|mut it| engine.inspect(&mut it, body.as_bytes(), now));
        });
    }

    /// The watch has a label selector, so an object that loses its label seems deleted. Returns
    /// whether it was behind.
    pub fn relay_event(&mut self, view: View) -> bool {
        let Some(&change) = self.server.changes_after(self.relayed).first() else {
            return false;
        };
        self.relayed = change.after.version;
        let [before, after] = [change.before, change.after.state]
            .map(|state| state.filter(|state| state.is_labelled));
        if let Some(state) = after.or(before) {
            let kind = if after.is_some() {
                "MODIFIED"
            } else {
                "DELETED"
            };
            note!(
                self,
                "the operator sees {} {kind} at {} in {view:?}",
                change.name,
                self.relayed
            );
            let stored = self.server.get(change.name);
            // An event that trails a later write of the operator's own tells it nothing.
            if self.foreign.contains(&self.relayed) && stored.version == self.relayed {
                self.shown = self.shown.max(change.after.since);
            }
            let event = view.event(kind, change.name, self.relayed, state);
            self.relay(&view.collection(self.group, None), "watch=true", &event);
            self.seen
                .entry(change.name)
                .or_default()
                .knowledge
                .saw(change.after.since);
        }
        true
    }

    /// Any `query` selects the labelled objects. The list may come from a cache that is `behind`.
    pub fn relay_list(&mut self, view: View, scope: Option<usize>, query: &str, behind: usize) {
        let log = &self.server.log;
        let (version, skipped) = match log.len().checked_sub(behind + 1).filter(|_| behind > 0) {
            Some(last) => (log[last].after.version, &log[last + 1..]),
            None => (self.server.version, &log[..0]),
        };
        // What a restore brought back is not in the cache's past.
        let is_recent = |change: &Change| self.server.get(change.name).since == change.after.since;
        if !skipped.iter().all(is_recent) {
            return;
        }
        let at = skipped
            .first()
            .map_or(self.server.moment, |change| change.after.since - 1);
        note!(
            self,
            "a list of {scope:?} at {version} with {query:?} in {view:?}"
        );
        let names = self
            .server
            .names()
            .filter(|name| scope.is_none_or(|own| own == namespace(*name)));
        let mut items = Vec::new();
        for (name, stored) in names.map(|name| (name, self.server.at(name, at))) {
            let knowledge = &mut self.seen.entry(name).or_default().knowledge;
            match stored
                .state
                .filter(|state| state.is_labelled || query.is_empty())
            {
                Some(_) => {
                    knowledge.saw(at);
                    items.push((name, stored));
                }
                None if query.is_empty() => knowledge.saw_absent(at),
                None => knowledge.saw_without(true, at),
            }
        }
        let query = match behind {
            0 => query.to_owned(),
            _ => format!("{query}&resourceVersion=0"),
        };
        self.relay(
            &view.collection(self.group, scope),
            &query,
            &view.list(version, items.into_iter(), ""),
        );
    }
}
