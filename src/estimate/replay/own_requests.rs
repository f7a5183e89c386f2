//! Connects the engine to the fake apiserver: sends its own requests, and feeds its own watches.

use http::StatusCode;

use super::{
    Replay,
    apiserver::{ObjectRef, OwnResponse},
    headers::HeaderSet,
    placeholders,
    placeholders::ObjectState,
};
use crate::engine::{ConnectionId, Effect, OwnReply, OwnRequest, RequestId};

/// The connection that all own requests are said to use.
const OWN_CONNECTION: ConnectionId = ConnectionId(0);

impl Replay<'_> {
    /// Carries out the engine's effects at once, and then any that those cause.
    pub(super) fn run_effects(&mut self) {
        loop {
            let effects = self.engine.effects();
            if effects.is_empty() {
                return;
            }
            for effect in effects {
                match effect {
                    Effect::Send(request) => self.send_own_request(&request),
                    // The id is that of either an own watch or a stream.
                    Effect::Cancel(id) => {
                        self.apiserver.close_watch(id);
                        self.watches.close_stream(id);
                    }
                    Effect::HandBack(hand_back) => self.hand_back(&hand_back),
                    Effect::Tell(_) => {}
                }
            }
        }
    }

    /// Stores a new version of an object and sends its event, as if someone else had written it.
    pub(super) fn publish_change(
        &mut self,
        object: ObjectRef<'_>,
        state: ObjectState,
    ) -> ObjectState {
        let stored = self.apiserver.store_new_version(object, state);
        self.send_event(object);
        stored
    }

    /// Sends the object's current state to the own watches that cover it.
    pub(super) fn send_event(&mut self, object: ObjectRef<'_>) {
        for (watch, event) in self.apiserver.events_for(object) {
            self.deliver(watch, OwnReply::Data(event.as_bytes()));
        }
    }

    /// Moves the version of each own watch forward, as etcd's progress notifications do.
    pub(super) fn bookmark_own_watches(&mut self) {
        let bookmark = placeholders::bookmark(self.apiserver.next_version());
        for watch in self.apiserver.open_watches() {
            self.deliver(watch, OwnReply::Data(bookmark.as_bytes()));
        }
    }

    fn send_own_request(&mut self, request: &OwnRequest) {
        let response = self.apiserver.respond(request);
        let header_sets = self.headers.clone();
        let head = OwnReply::Head {
            code: match response {
                OwnResponse::Body(_) | OwnResponse::WatchOpened => StatusCode::OK,
                OwnResponse::Forbidden => StatusCode::FORBIDDEN,
            },
            headers: header_sets.get(HeaderSet::Json),
            connection: Some(OWN_CONNECTION),
        };
        self.deliver(request.id, head);
        if let OwnResponse::Body(body) = response {
            self.deliver(request.id, OwnReply::Data(body.as_bytes()));
            self.deliver(request.id, OwnReply::End);
        }
    }

    fn deliver(&mut self, id: RequestId, part: OwnReply<'_>) {
        self.call_engine(|engine, now| engine.own_reply(id, part, now));
    }
}
