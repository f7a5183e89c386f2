//! Replays lists, and GETs of discovery documents and schemas.

use bytes::Bytes;

use super::{
    CheckedDecision, Disposition, Replay, Step,
    apiserver::{FakeApiserver, ObjectRef},
    headers::HeaderSet,
    placeholders,
};
use crate::{engine::Class, estimate::request::RequestOutcome};

impl<'r> Replay<'r> {
    /// Replays a list. Its reply has no items, and one made-up object carries all the changes.
    pub(super) fn replay_list(&mut self, step: Step<'_>) -> Disposition {
        let mut last_changes = step.transition.before;
        let continue_token = step.route.query.get("continue");
        if continue_token.is_some_and(|token| !token.is_empty()) {
            // The previous page was replayed as a whole list, and has turned out not to be one.
            // A made-up change keeps the engine from answering with that page.
            last_changes.status = 1;
        }
        self.catch_up(ObjectRef::any_in(step.route), last_changes, Some(true));
        self.replay_get(step, HeaderSet::Json, |apiserver| {
            placeholders::empty_list(apiserver.version()).into()
        })
    }

    /// Replays a GET of a discovery document, a schema or `/version`.
    pub(super) fn replay_discovery(&mut self, step: Step<'_>) -> Disposition {
        let reply_headers = match step.class {
            Class::Immutable => HeaderSet::Immutable,
            _ => HeaderSet::Json,
        };
        self.replay_get(step, reply_headers, |_| b"{}".into())
    }

    /// `reply_headers` and `reply_body` are used if the request is forwarded and succeeded.
    fn replay_get(
        &mut self,
        step: Step<'_>,
        reply_headers: HeaderSet,
        reply_body: impl FnOnce(&FakeApiserver<'r>) -> Vec<u8>,
    ) -> Disposition {
        let facts = &step.request.facts;
        let request_headers = match facts.code {
            Some(304) => HeaderSet::Conditional,
            _ => HeaderSet::Json,
        };
        let in_flight = match self.decide(step, request_headers, &Bytes::new()) {
            CheckedDecision::Forward(in_flight) => in_flight,
            CheckedDecision::RightAnswer => return Disposition::Saved,
            CheckedDecision::WrongAnswer => return Disposition::Forwarded,
        };
        if facts.outcome == RequestOutcome::Success {
            self.reply(in_flight, step.code(), reply_headers, reply_body);
        } else {
            self.reply_with_failure(in_flight, step, "");
        }
        Disposition::Forwarded
    }
}
