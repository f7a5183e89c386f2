//! Replaying requests on objects, lists and documents.

use bytes::Bytes;

use super::{
    Replay, Step,
    cluster::{Place, State},
    wire::{
        Kind, {self},
    },
};
use crate::{
    api::route::Verb,
    engine::{Class, Decision, InFlight},
    estimate::{history::Marks, request::Outcome},
};

/// No real object has this name.
const SOME_OBJECT: &str = "%";

impl Replay<'_> {
    pub(super) fn object(&mut self, step: Step<'_>) -> bool {
        let (route, facts, passage) = (step.route, &step.request.facts, step.passage);
        let name = step.request.object(route);
        let place = step.place(if name.is_empty() { SOME_OBJECT } else { name });
        let is_created = facts.code == 201 || route.verb == Verb::Create && route.name.is_empty();
        let existed = match facts.outcome {
            Outcome::Success => Some(!is_created || !route.subresource.is_empty()),
            Outcome::Exists => Some(true),
            Outcome::Absent | Outcome::Unserved => Some(false),
            Outcome::Refused | Outcome::Unknown => None,
        };
        let state = self.catch_up(place, passage.before, existed);
        let kind = if route.verb == Verb::Patch {
            Kind::Patch
        } else {
            Kind::Json
        };
        let body = Bytes::from(wire::request(&step, name));
        // A raised version alone would not have been raised, had the request been answered.
        let is_change = (passage.after.main, passage.after.status)
            != (passage.before.main, passage.before.status);
        let ticket = match self.ask(step, kind, &body, is_change) {
            Ok(ticket) => Some(ticket),
            Err(true) => {
                self.cluster.store(
                    place,
                    State {
                        marks: passage.after,
                        ..state
                    },
                );
                return true;
            }
            // The log lacks the change that this request met, and the sidecar's watch would not.
            Err(false) => {
                let marks = Marks {
                    main: !state.marks.main,
                    ..state.marks
                };
                self.change(place, State { marks, ..state });
                self.announce(place);
                self.ask(step, kind, &body, is_change).ok()
            }
        };
        let has_changed = passage.after != passage.before;
        let state = State {
            marks: passage.after,
            exists: state.exists && route.verb != Verb::Delete || is_created,
            is_deleting: facts.shown.is_some_and(|it| it.is_deleting),
            ..state
        };
        if has_changed {
            self.change(place, state);
        }
        if let Some(ticket) = ticket {
            self.reply(ticket, step.code(), Kind::Json, |own| match facts.outcome {
                Outcome::Success if route.verb == Verb::DeleteCollection => {
                    wire::list("K", own.cluster.version, &[]).into()
                }
                Outcome::Success => own.cluster.show(place),
                _ => wire::failure(&step, name),
            });
        }
        if has_changed {
            self.announce(place);
        }
        false
    }

    pub(super) fn list(&mut self, step: Step<'_>) -> bool {
        let (place, mut marks) = (step.place(SOME_OBJECT), step.passage.before);
        // The page before has turned out not to be the whole list.
        if step
            .route
            .query
            .get("continue")
            .is_some_and(|it| !it.is_empty())
        {
            marks.status = 1;
        }
        self.catch_up(place, marks, Some(true));
        self.exchange(step, Kind::Json, |own| {
            wire::list("K", own.cluster.version, &[]).into()
        })
    }

    pub(super) fn document(&mut self, step: Step<'_>) -> bool {
        let kind = if step.class == Class::Immutable {
            Kind::Immutable
        } else {
            Kind::Json
        };
        self.exchange(step, kind, |_| b"{}".into())
    }

    /// For a request without a body. `kind` and `body` are those of its reply, if it succeeded.
    fn exchange(
        &mut self,
        step: Step<'_>,
        kind: Kind,
        body: impl FnOnce(&mut Self) -> Vec<u8>,
    ) -> bool {
        let asked = if step.request.facts.code == 304 {
            Kind::Conditional
        } else {
            Kind::Json
        };
        match self.ask(step, asked, &Bytes::new(), false) {
            Ok(ticket) if step.request.facts.outcome == Outcome::Success => {
                self.reply(ticket, step.code(), kind, body)
            }
            Ok(ticket) => self.reply(ticket, step.code(), Kind::Json, |_| {
                wire::failure(&step, "")
            }),
            Err(is_right) => return is_right,
        }
        false
    }

    /// An error is a local answer, and says whether that is what the log shows.
    pub(super) fn ask(
        &mut self,
        step: Step<'_>,
        kind: Kind,
        body: &Bytes,
        is_change: bool,
    ) -> Result<InFlight, bool> {
        let headers = self.headers.clone();
        let incoming = step.incoming(headers.of(kind), body);
        match self.request(incoming) {
            Decision::Forward(ticket) => Ok(ticket),
            Decision::Answer(answer) => Err(answer.head.code == step.code() && !is_change),
            Decision::Hold(_) | Decision::Join(_) => Err(false),
        }
    }

    /// Brings the object to where the log has it, as one change by someone else.
    pub(super) fn catch_up(
        &mut self,
        place: Place<'_>,
        marks: Marks,
        exists: Option<bool>,
    ) -> State {
        let known = self.cluster.state(place);
        let is_current =
            |it: &State| it.marks == marks && exists.is_none_or(|own| own == it.exists);
        if let Some(state) = known.filter(is_current) {
            return state;
        }
        let (earlier, version) = (known.unwrap_or_default(), self.cluster.version);
        let state = State {
            marks,
            exists: exists.unwrap_or(earlier.exists),
            version,
            ..earlier
        };
        if known.is_none() && !state.exists {
            return *self.cluster.store(place, state);
        }
        let state = self.change(place, state);
        self.announce(place);
        state
    }
}

impl<'a> Step<'a> {
    pub(super) fn place(&self, name: &'a str) -> Place<'a> {
        Place {
            resource: self.route.resource,
            namespace: self.route.namespace,
            name,
        }
    }
}
