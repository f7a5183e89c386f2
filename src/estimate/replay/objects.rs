//! Replays the writes and GETs of single objects.

use bytes::Bytes;

use super::{
    CheckedDecision, Disposition, Replay, Step, apiserver::ObjectRef, headers::HeaderSet,
    placeholders, placeholders::ObjectState,
};
use crate::{
    api::route::Verb,
    engine::InFlight,
    estimate::{history::LastChanges, request::RequestOutcome},
};

impl Replay<'_> {
    /// Replays a write or a GET.
    pub(super) fn replay_object_request(&mut self, step: Step<'_>) -> Disposition {
        let name = step.request.object_name(step.route);
        let object = if name.is_empty() {
            ObjectRef::any_in(step.route)
        } else {
            ObjectRef::new(step.route, name)
        };
        let mut state = self.catch_up(object, step.transition.before, existed_before(&step));

        let headers = match step.route.verb {
            Verb::Patch => HeaderSet::Patch,
            _ => HeaderSet::Json,
        };
        let body = Bytes::from(placeholders::request(&step, name));
        let in_flight = match self.decide(step, headers, &body) {
            CheckedDecision::RightAnswer => {
                state.last_changes = step.transition.after;
                self.apiserver.store(object, state);
                return Disposition::Saved;
            }
            CheckedDecision::Forward(in_flight) => Some(in_flight),
            CheckedDecision::WrongAnswer => {
                // The request met a change that the log lacks, and that a real sidecar's own watch
                // would have shown. Make up such a change, and ask again.
                let mut changed = state;
                changed.last_changes.main = !state.last_changes.main;
                self.publish_change(object, changed);
                match self.decide(step, headers, &body) {
                    CheckedDecision::Forward(in_flight) => Some(in_flight),
                    CheckedDecision::RightAnswer | CheckedDecision::WrongAnswer => None,
                }
            }
        };
        self.forward(step, object, state, in_flight);
        Disposition::Forwarded
    }

    /// Applies a request to the fake apiserver, and then gives the engine the reply and the event.
    fn forward(
        &mut self,
        step: Step<'_>,
        object: ObjectRef<'_>,
        before: ObjectState,
        in_flight: Option<InFlight>,
    ) {
        let facts = &step.request.facts;
        let has_changed = step.transition.after != step.transition.before;
        if has_changed {
            let is_delete = step.route.verb == Verb::Delete;
            let after = ObjectState {
                last_changes: step.transition.after,
                exists: is_create(&step) || (before.exists && !is_delete),
                is_deleting: facts.reply.is_some_and(|reply| reply.is_deleting),
                ..before
            };
            self.apiserver.store_new_version(object, after);
        }
        if let Some(in_flight) = in_flight {
            self.reply_as_logged(in_flight, step, object);
        }
        if has_changed {
            self.send_event(object);
        }
    }

    fn reply_as_logged(&mut self, in_flight: InFlight, step: Step<'_>, object: ObjectRef<'_>) {
        if step.request.facts.outcome != RequestOutcome::Success {
            self.reply_with_failure(in_flight, step, step.request.object_name(step.route));
            return;
        }
        self.reply(in_flight, step.code(), HeaderSet::Json, |apiserver| {
            if step.route.verb == Verb::DeleteCollection {
                placeholders::empty_list(apiserver.version()).into()
            } else {
                apiserver.body_of(object)
            }
        });
    }

    /// Brings an object to the state that the log shows, in one change by someone else, and returns
    /// that state. `exists` is `None` if the log does not show whether the object exists.
    pub(super) fn catch_up(
        &mut self,
        object: ObjectRef<'_>,
        last_changes: LastChanges,
        exists: Option<bool>,
    ) -> ObjectState {
        let known = self.apiserver.state(object);
        if let Some(known) = known
            && known.last_changes == last_changes
            && exists.is_none_or(|exists| exists == known.exists)
        {
            return known;
        }
        let previous = known.unwrap_or_default();
        let state = ObjectState {
            version: self.apiserver.version(),
            last_changes,
            exists: exists.unwrap_or(previous.exists),
            is_deleting: previous.is_deleting,
        };
        if known.is_none() && !state.exists {
            // No watch gets an event for an object that has never existed.
            self.apiserver.store(object, state);
            return state;
        }
        self.publish_change(object, state)
    }
}

/// Whether the request is a POST to a collection, or another request that got a 201.
fn is_create(step: &Step<'_>) -> bool {
    step.request.facts.code == Some(201)
        || (step.route.verb == Verb::Create && step.route.name.is_empty())
}

/// Whether the object existed before the request, if the reply shows that.
fn existed_before(step: &Step<'_>) -> Option<bool> {
    match step.request.facts.outcome {
        // A create on a subresource, such as an eviction, needs the object to exist.
        RequestOutcome::Success => Some(!is_create(step) || !step.route.subresource.is_empty()),
        RequestOutcome::AlreadyExists => Some(true),
        RequestOutcome::NotFound | RequestOutcome::NotServed => Some(false),
        RequestOutcome::Refused | RequestOutcome::Unknown => None,
    }
}
