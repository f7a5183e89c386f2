//! Replaying watches. The log shows no events, so a renewal is taken to name a version that its
//! stream has delivered, unless a list came first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use http::StatusCode;

use super::{
    Replay, Step,
    wire::{
        Kind, {self},
    },
};
use crate::{
    api::route::{Query, Route},
    engine::{ConnectionId, Decision, Engine, Inspection, Outcome as Ended, RequestId},
    estimate::{history::hash, request::Outcome},
};

/// The apiserver may log a watch's end only after the next one has arrived.
const LATE: Duration = Duration::from_secs(1);
const MOST_WATCHES: usize = 4096;
const ABOVE_NAMED_VERSIONS: u64 = 1 << 40;

#[derive(Default)]
pub struct Watches {
    /// By what they select.
    known: HashMap<u64, Watch>,
    /// When each stream loses its reader.
    ends: BinaryHeap<Reverse<(Instant, RequestId)>>,
    /// The open streams that have asked for bookmarks.
    bookmarked: BTreeMap<RequestId, Inspection>,
}

#[derive(Default)]
struct Watch {
    /// Stands for the version that it names.
    lists: u64,
    readers: Vec<RequestId>,
}

impl Watches {
    /// An informer lists again only when it has no watch.
    pub fn listed(&mut self, route: &Route<'_>) {
        let Some(watch) = self.known.get_mut(&key(route)) else {
            return;
        };
        let is_open = |stream: &RequestId| self.ends.iter().any(|Reverse((_, own))| own == stream);
        watch.readers.retain(is_open);
        let is_informer = route.query.get("resourceVersion").is_some();
        watch.lists += u64::from(watch.readers.is_empty() || is_informer);
    }

    pub fn ended(&mut self, stream: RequestId) {
        self.bookmarked.remove(&stream);
    }

    pub fn are_idle(&self) -> bool {
        self.bookmarked.is_empty() && self.ends.is_empty()
    }

    pub fn next_end(&mut self, now: Instant) -> Option<(Instant, RequestId)> {
        self.ends
            .peek()
            .filter(|Reverse((at, _))| *at <= now + LATE)?;
        self.ends.pop().map(|Reverse(end)| end)
    }
}

impl Replay<'_> {
    pub(super) fn bookmark_streams(&mut self) {
        let bookmark = wire::bookmark(ABOVE_NAMED_VERSIONS + self.cluster.version);
        let mut streams = std::mem::take(&mut self.watches.bookmarked);
        for inspection in streams.values_mut() {
            self.enter(|engine, now| engine.inspect(inspection, bookmark.as_bytes(), now));
        }
        self.watches.bookmarked = streams;
    }

    pub(super) fn watch(&mut self, step: Step<'_>) -> bool {
        let (facts, known) = (&step.request.facts, &mut self.watches.known);
        if facts.outcome != Outcome::Success || known.len() >= MOST_WATCHES {
            return false;
        }
        let (key, query) = (key(step.route), step.route.query);
        let lists = known.entry(key).or_default().lists;
        let names_version = query
            .get("resourceVersion")
            .is_some_and(|it| !it.is_empty() && it != "0");
        let streams_list = query.get("sendInitialEvents").is_some();
        // One that begins with every object has a version to go on from once those have come.
        let query = match names_version && !streams_list {
            true => format!(
                "{}&resourceVersion={}",
                query.without(&["resourceVersion"]),
                lists + 1
            ),
            false => query.0.to_owned(),
        };
        let route = Route {
            query: Query(&query),
            ..*step.route
        };
        let (step, headers, body) = (
            Step {
                route: &route,
                ..step
            },
            self.headers.clone(),
            Bytes::new(),
        );
        let headers = headers.of(Kind::Json);
        let (stream, is_joined) =
            match self.enter(|engine, now| engine.request(step.incoming(headers, &body), now)) {
                Decision::Join(join) => (Some(join.stream), true),
                Decision::Answer(_) | Decision::Hold(_) => (None, false),
                Decision::Forward(ticket) => {
                    let bookmark = wire::bookmark(lists + 1);
                    let open = |engine: &mut Engine, now| {
                        let opening = engine
                            .reply(ticket, Ended::Unread(StatusCode::OK), now)?
                            .opening?;
                        // As a plain watch, so that it does not count as a list without items.
                        let plain = Route {
                            query: Query(""),
                            ..route
                        };
                        let mut inspection = engine.begin_inspection(
                            &plain,
                            headers,
                            now,
                            StatusCode::OK,
                            headers,
                            now,
                        )?;
                        let stream = engine.open_stream(
                            &opening,
                            &mut inspection,
                            headers,
                            Some(ConnectionId(1)),
                            now,
                        );
                        engine.inspect(&mut inspection, bookmark.as_bytes(), now);
                        Some((stream, inspection))
                    };
                    let (stream, inspection) = self.enter(open).unzip();
                    if route.query.is_set("allowWatchBookmarks") {
                        self.watches.bookmarked.extend(stream.zip(inspection));
                    }
                    (stream, false)
                }
            };
        // The legacy format does not say when a watch ended. It then ends when it asked to.
        let asked = route
            .query
            .get("timeoutSeconds")
            .and_then(|it| it.parse().ok());
        let end = match facts.logged.filter(|_| facts.is_complete()) {
            Some(logged) if Some(logged) == facts.received => {
                asked.map(|it: u32| self.now + Duration::from_secs(it.into()))
            }
            logged => logged.map(|it| self.instant(it)),
        };
        if let Some((stream, end)) = stream.zip(end) {
            self.watches.ends.push(Reverse((end, stream)));
            self.watches.known.entry(key).or_default().readers = vec![stream];
        }
        is_joined
    }
}

fn key(route: &Route<'_>) -> u64 {
    let selectors = ["labelSelector", "fieldSelector"].map(|name| route.query.get(name));
    hash((route.resource, route.namespace, selectors))
}
