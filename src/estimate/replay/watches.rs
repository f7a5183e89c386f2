//! Replays the process's watches, to find which renewals would join a stream.
//!
//! The log does not show a watch's events. So a renewal is taken to resume from a version that its
//! stream has delivered, unless the process has listed the collection since.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use http::StatusCode;

use super::{Disposition, Replay, Step, headers::HeaderSet, placeholders};
use crate::{
    api::route::{Query, Route},
    engine::{ConnectionId, Decision, InFlight, Inspection, Outcome, RequestId},
    estimate::{
        hash::hash,
        read::Stage,
        request::{RequestFacts, RequestOutcome},
    },
};

/// The apiserver may log the end of a watch up to this long after its renewal has arrived.
const END_TOLERANCE: Duration = Duration::from_secs(1);
/// Once a process has watched this many collections, its watches are no longer replayed.
const MAX_COLLECTIONS: usize = 4096;
/// Added to the version in a periodic bookmark, to put it above any version that a watch names.
const BOOKMARK_VERSION_OFFSET: u64 = 1 << 40;
/// The connection that all streams are said to use.
const STREAM_CONNECTION: ConnectionId = ConnectionId(1);

/// The watches that the process itself makes, as opposed to the engine's own watches.
#[derive(Default)]
pub struct OperatorWatches {
    /// By [`collection_key`].
    collections: HashMap<u64, WatchedCollection>,
    /// The earliest end is on top.
    ends: BinaryHeap<Reverse<WatchEnd>>,
    /// The open streams that have asked for bookmarks.
    bookmarked: BTreeMap<RequestId, Inspection>,
}

/// The time at which the process stops reading a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchEnd {
    pub at: Instant,
    pub stream: RequestId,
}

/// The objects that a watch selects.
#[derive(Default)]
struct WatchedCollection {
    /// How often the process has listed the collection in order to watch it anew.
    lists: u64,
    /// The stream of the last watch whose end is known.
    last_stream: Option<RequestId>,
}

impl WatchedCollection {
    /// Returns the made-up version that a watch resumes from. It changes only with a list.
    fn resume_version(&self) -> u64 {
        self.lists + 1
    }
}

impl OperatorWatches {
    /// Records a list, which changes the version that the collection's next watch resumes from.
    pub fn observe_list(&mut self, route: &Route<'_>) {
        let Some(collection) = self.collections.get_mut(&collection_key(route)) else {
            return;
        };
        let is_being_watched = collection
            .last_stream
            .is_some_and(|stream| self.ends.iter().any(|Reverse(end)| end.stream == stream));
        if !is_being_watched {
            collection.last_stream = None;
        }
        // An informer lists only when it has no watch, so a list during a watch comes from other
        // code, unless it names a version as an informer's does.
        if !is_being_watched || route.query.get("resourceVersion").is_some() {
            collection.lists += 1;
        }
    }

    /// Forgets a stream that the engine has cancelled. Any other id is ignored.
    pub fn close_stream(&mut self, stream: RequestId) {
        self.bookmarked.remove(&stream);
    }

    /// Whether no stream is waiting for a bookmark or for its end.
    pub fn is_idle(&self) -> bool {
        self.bookmarked.is_empty() && self.ends.is_empty()
    }

    /// Removes and returns the earliest end, if it is due by `now` or shortly after.
    pub fn pop_end_due(&mut self, now: Instant) -> Option<WatchEnd> {
        let &Reverse(end) = self.ends.peek()?;
        if end.at > now + END_TOLERANCE {
            return None;
        }
        self.ends.pop();
        Some(end)
    }
}

impl Replay<'_> {
    /// Sends a bookmark on each stream that has asked for them.
    pub(super) fn bookmark_streams(&mut self) {
        let bookmark = placeholders::bookmark(BOOKMARK_VERSION_OFFSET + self.apiserver.version());
        // The map is moved out for the loop, because `call_engine` borrows all of `self`.
        let mut streams = std::mem::take(&mut self.watches.bookmarked);
        for inspection in streams.values_mut() {
            self.call_engine(|engine, now| engine.inspect(inspection, bookmark.as_bytes(), now));
        }
        self.watches.bookmarked = streams;
    }

    /// Replays a watch. It is saved if it joins a stream.
    pub(super) fn replay_watch(&mut self, step: Step<'_>) -> Disposition {
        let facts = &step.request.facts;
        let collections = &mut self.watches.collections;
        if facts.outcome != RequestOutcome::Success || collections.len() >= MAX_COLLECTIONS {
            return Disposition::Forwarded;
        }
        let key = collection_key(step.route);
        let version = collections.entry(key).or_default().resume_version();
        let query = with_resume_version(step.route.query, version);
        let route = Route {
            query: Query(&query),
            ..*step.route
        };
        let step = Step {
            route: &route,
            ..step
        };

        let header_sets = self.headers.clone();
        let no_body = Bytes::new();
        let headers = step.headers(header_sets.get(HeaderSet::Json));
        let incoming = step.incoming(&headers, &no_body);
        match self.call_engine(|engine, now| engine.request(incoming, now)) {
            Decision::Join(join) => {
                self.schedule_end(join.stream, key, facts, &route);
                Disposition::Saved
            }
            Decision::Forward(in_flight) => {
                if let Some(stream) = self.open_stream(in_flight, &route, version) {
                    self.schedule_end(stream, key, facts, &route);
                }
                Disposition::Forwarded
            }
            Decision::Answer(_) | Decision::Hold(_) => Disposition::Forwarded,
        }
    }

    /// Replies to a forwarded watch with a bookmark at `version`. Returns the new stream, or `None`
    /// if the engine does not make the watch a stream that renewals can join.
    fn open_stream(
        &mut self,
        in_flight: InFlight,
        route: &Route<'_>,
        version: u64,
    ) -> Option<RequestId> {
        let header_sets = self.headers.clone();
        let headers = header_sets.get(HeaderSet::Json);
        let forwarded = self.call_engine(|engine, now| {
            engine.reply(in_flight, Outcome::Unread(StatusCode::OK), now)
        });
        let new_stream = forwarded?.opening?;

        // Inspect it as a plain watch, so that it does not count as a list without items.
        let plain_route = Route {
            query: Query(""),
            ..*route
        };
        // These calls belong to the reply above, so they share its time.
        let now = self.clock.now;
        let engine = &mut self.engine;
        let mut inspection =
            engine.begin_inspection(&plain_route, headers, now, StatusCode::OK, headers, now)?;
        let connection = Some(STREAM_CONNECTION);
        let stream = engine.open_stream(&new_stream, &mut inspection, headers, connection, now);
        let bookmark = placeholders::bookmark(version);
        engine.inspect(&mut inspection, bookmark.as_bytes(), now);

        if route.query.is_set("allowWatchBookmarks") {
            self.watches.bookmarked.insert(stream, inspection);
        }
        Some(stream)
    }

    /// Records when the process stops reading `stream`, if the log shows that.
    fn schedule_end(
        &mut self,
        stream: RequestId,
        collection_key: u64,
        facts: &RequestFacts,
        route: &Route<'_>,
    ) {
        let Some(at) = self.end_of_watch(facts, route) else {
            return;
        };
        self.watches.ends.push(Reverse(WatchEnd { at, stream }));
        let collection = self.watches.collections.entry(collection_key).or_default();
        collection.last_stream = Some(stream);
    }

    fn end_of_watch(&self, facts: &RequestFacts, route: &Route<'_>) -> Option<Instant> {
        if facts.stage != Stage::ResponseComplete {
            // The watch was still open at the end of the log.
            return None;
        }
        if facts.logged != facts.received {
            return facts.logged.map(|time| self.clock.instant_of(time));
        }
        // The legacy format does not say when a watch ended, so it is taken to last its timeout.
        let timeout: u32 = route.query.get("timeoutSeconds")?.parse().ok()?;
        Some(self.clock.now + Duration::from_secs(timeout.into()))
    }
}

/// Returns the query with `version` in place of the resourceVersion that it resumes from.
///
/// A watch that begins with every object keeps its query. It has a version to go on from once
/// those objects have come.
fn with_resume_version(query: Query<'_>, version: u64) -> String {
    let resumes = query
        .get("resourceVersion")
        .is_some_and(|named| !named.is_empty() && named != "0");
    if !resumes || query.get("sendInitialEvents").is_some() {
        return query.0.to_owned();
    }
    let others = query.without(&["resourceVersion"]);
    format!("{others}&resourceVersion={version}")
}

/// Returns a hash that is equal for the lists and watches that select the same objects.
fn collection_key(route: &Route<'_>) -> u64 {
    let selectors = route.query.selectors();
    hash((route.resource, route.namespace, selectors))
}
