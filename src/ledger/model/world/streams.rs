//! The proxy's watch, the operator's watch, and the operator's lists.

use http::Method;

use super::{OWN, World};
use crate::{
    api::{
        event::EventKind,
        list::ListEnd,
        media::Encoding::Json,
        object::{Origin, Shape, Shown},
        route::Route,
    },
    ledger::{
        Coverage, Scope, WatchId,
        model::{
            server::Change,
            wire::{self, COLLECTION},
        },
    },
};

impl World {
    pub(super) fn advance_own_watch(&mut self) {
        let Some(version) = self.own_watch else {
            let form = self
                .has_status
                .then(|| Origin::new("v1", "").form(Json, Shape::Full));
            let coverage = Coverage {
                resource: self.resource.clone(),
                scope: Scope::default(),
                form,
            };
            self.ledger
                .watch_started(OWN, coverage, self.server.version(), self.now);
            self.steps
                .push(format!("the own watch starts at {}", self.server.version()));
            return self.own_watch = Some(self.server.version());
        };
        if let Some(&change) = self.server.log.get(version as usize) {
            self.deliver(
                change,
                change.after.state.is_none(),
                !self.has_status,
                Some(OWN),
            );
            self.ledger.watch_progressed(OWN, version + 1);
            self.own_watch = Some(version + 1);
        }
    }

    /// It has a label selector, so an object that loses its label seems deleted.
    pub(super) fn advance_operator_watch(&mut self) {
        let Some(&change) = self.server.log.get(self.operator_watch as usize) else {
            return;
        };
        self.operator_watch += 1;
        let [was_selected, is_selected] = [change.before, change.after.state]
            .map(|state| state.is_some_and(|state| state.is_labelled));
        if was_selected || is_selected {
            self.deliver(change, !is_selected, self.operator_watches_metadata, None);
        }
    }

    fn deliver(
        &mut self,
        change: Change,
        is_deletion: bool,
        is_metadata: bool,
        watch: Option<WatchId>,
    ) {
        self.steps.push(format!(
            "watch {watch:?} shows {} at {}, deleted: {is_deletion}",
            change.name, change.after.version
        ));
        let (kind, state) = if is_deletion {
            (EventKind::Deleted, change.before)
        } else {
            (EventKind::Modified, change.after.state)
        };
        let text = wire::object(
            change.name,
            change.after.version,
            state.unwrap(),
            is_metadata,
        );
        let shown = Shown::read(text.as_bytes(), Json, &Origin::new("v1", "")).unwrap();
        self.ledger
            .saw_event(&self.resource, kind, &shown.objects()[0], watch);
        self.knowledge[change.name].saw(change.after.version);
    }

    /// It may come from a cache that is behind.
    pub(super) fn list(&mut self) {
        let (at, has_selector) = (
            self.server
                .version()
                .saturating_sub(self.rng.u64(..3))
                .max(1),
            self.rng.bool(),
        );
        self.steps
            .push(format!("a list at {at}, with a selector: {has_selector}"));
        // The ledger can evaluate the first of these, and has to learn what the second leaves out.
        let selector = self
            .rng
            .choice(["labelSelector=mine%3Dtrue", "fieldSelector=mine%3Dtrue"]);
        let route = Route::parse(
            &Method::GET,
            COLLECTION,
            selector.filter(|_| has_selector).unwrap_or_default(),
        );
        let mut listing = self.ledger.begin_list(&route);
        for (name, knowledge) in self.knowledge.iter_mut().enumerate() {
            let stored = self.server.at(name, at);
            match stored
                .state
                .filter(|state| state.is_labelled || !has_selector)
            {
                Some(state) => {
                    let text = wire::object(name, stored.version, state, false);
                    let shown = Shown::read(text.as_bytes(), Json, &Origin::new("v1", "")).unwrap();
                    self.ledger.saw_item(&mut listing, &shown.objects()[0]);
                    knowledge.saw(at);
                }
                None if has_selector => knowledge.saw_unselected(at),
                None => knowledge.saw_absent(at),
            }
        }
        self.ledger.end_list(
            listing,
            &ListEnd {
                version: Some(at),
                ..ListEnd::default()
            },
        );
    }
}
