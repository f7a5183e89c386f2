//! The engine's own requests: each is executed, answered and streamed in steps of its own.

use std::time::{Duration, Instant};

use http::{HeaderMap, Method, StatusCode};

use super::{
    ListCall, Rig, Selection, Server, View, note,
    server::{Change, Moment, State, Version, namespace},
    wire,
};
use crate::{
    api::{
        route::{Route, Verb},
        rules_review,
    },
    engine::{ConnectionId, OwnReply, OwnRequest, OwnRequestError, RequestId},
};

/// A stream may start from a list that is this old without catching up.
const FRESH: Duration = Duration::from_secs(2);

pub struct OwnCall {
    pub id: RequestId,
    sent: Instant,
    request: Request,
    /// Once it has been executed.
    reply: Option<(u16, String)>,
}

enum Request {
    Discovery,
    Health,
    Review,
    List {
        scope: Scope,
        limit: usize,
        /// The first name, the version and the moment that an earlier page left.
        page: Option<[usize; 3]>,
    },
    Watch(Stream),
    Forbidden,
}

/// The objects that a list or a watch is for. `None` stands for all.
#[derive(Clone, Copy, PartialEq)]
struct Scope {
    namespace: Option<usize>,
    name: Option<usize>,
    /// What the field selector of [`Selection::ByField`] asks for.
    field: Option<bool>,
}

impl Scope {
    fn of(route: &Route<'_>) -> Self {
        let selector = route.query.get("fieldSelector").unwrap_or_default();
        let number = |text: &str, prefix| text.strip_prefix(prefix)?.parse().ok();
        Self {
            namespace: number(route.namespace, "ns"),
            name: number(&selector, "metadata.name=n"),
            field: selector.strip_prefix("mine=").map(|value| value == "true"),
        }
    }

    fn may_hold(self, name: usize) -> bool {
        self.namespace.is_none_or(|own| own == namespace(name))
            && self.name.is_none_or(|own| own == name)
    }

    fn holds(self, name: usize, state: Option<State>) -> bool {
        let is_selected = |state: State| self.field.is_none_or(|own| own == state.is_labelled);
        self.may_hold(name) && state.is_some_and(is_selected)
    }

    fn shows(self, change: &Change) -> bool {
        match self.field {
            None => self.may_hold(change.name),
            Some(_) => {
                self.holds(change.name, change.before)
                    || self.holds(change.name, change.after.state)
            }
        }
    }

    fn backs(self, list: ListCall) -> bool {
        (self.namespace.is_none() || self.namespace == list.namespace)
            && self
                .name
                .is_none_or(|own| own == 0 && list.selection == Selection::Named)
            && self
                .field
                .is_none_or(|own| list.selection == Selection::ByField(own))
    }
}

pub struct Stream {
    scope: Scope,
    view: View,
    pub is_open: bool,
    /// The version that it has reached.
    version: Version,
    /// An answer that rests on it must have been right at this moment or later.
    pub owed: Moment,
    /// It has delivered every change up to this moment.
    pub drained: Moment,
    /// That of the CRD, when it was executed.
    pub generation: u64,
    /// It will deliver nothing but a 410.
    is_expired: bool,
    /// Since when it has delivered nothing, for good.
    pub hung: Option<Instant>,
    /// The first byte of its next event has arrived, and the rest is behind a backlog.
    is_mid_event: bool,
}

impl Stream {
    pub fn is_mid_event(&self) -> bool {
        self.is_mid_event
    }

    pub fn is_silent(&self) -> bool {
        self.is_expired || self.hung.is_some()
    }

    fn covers(&self, name: usize) -> bool {
        self.scope.field.is_none() && self.scope.may_hold(name)
    }

    /// Whether it has delivered each version that it owes and that is still there to be seen.
    pub fn has_caught_up(&self, server: &Server) -> bool {
        let mut objects = server
            .names()
            .filter(|name| self.scope.holds(*name, server.get(*name).state))
            .map(|name| server.get(name));
        objects.all(|stored| {
            stored.state.is_none() || stored.since > self.owed || stored.version <= self.version
        })
    }
}

impl OwnCall {
    pub fn stream(&self) -> Option<&Stream> {
        match &self.request {
            Request::Watch(stream) if self.reply.is_some() => Some(stream),
            _ => None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.stream().is_some_and(|stream| stream.is_open)
    }

    pub fn stream_behind(&self, list: ListCall) -> Option<&Stream> {
        self.stream()
            .filter(|stream| stream.is_open && stream.scope.backs(list))
    }

    pub fn stream_over(&self, name: usize) -> Option<&Stream> {
        self.stream()
            .filter(|stream| stream.is_open && stream.covers(name))
    }
}

impl Rig {
    pub(super) fn accept(
        &mut self,
        OwnRequest {
            id, target, accept, ..
        }: OwnRequest,
    ) {
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let route = Route::parse(&Method::GET, path, query);
        let scope = Scope::of(&route);
        let number = |name| route.query.get(name).unwrap().parse::<u64>().unwrap();
        let request = match route.verb {
            _ if path == rules_review::PATH => Request::Review,
            Verb::List => Request::List {
                scope,
                limit: number("limit") as usize,
                page: route.query.get("continue").map(|token| {
                    let mut parts = token.split('-');
                    [(); 3].map(|()| parts.next().unwrap().parse().unwrap())
                }),
            },
            Verb::Watch => Request::Watch(Stream {
                scope,
                view: View {
                    is_v2: route.version == "v2",
                    is_metadata: accept.contains("Metadata"),
                },
                is_open: false,
                version: number("resourceVersion"),
                owed: 0,
                drained: 0,
                generation: 0,
                is_expired: false,
                hung: None,
                is_mid_event: false,
            }),
            _ if path == "/healthz" => Request::Health,
            _ => Request::Discovery,
        };
        self.own.push(OwnCall {
            id,
            sent: self.now,
            request,
            reply: None,
        });
        self.asked.push(target);
    }

    pub(super) fn streams(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.own
            .iter_mut()
            .filter_map(|call| match &mut call.request {
                Request::Watch(stream) => Some(stream),
                _ => None,
            })
    }

    /// Takes one call a step further. Returns whether there was a step to take.
    pub fn advance(&mut self, index: usize) -> bool {
        match self.own.get(index) {
            None => return false,
            Some(call) if call.is_open() => return self.deliver_event(index),
            Some(OwnCall { reply: None, .. }) => self.execute(index),
            Some(_) => self.deliver_head(index),
        }
        true
    }

    /// Answers every call, and delivers no event.
    pub fn answer_calls(&mut self) {
        while let Some(index) = self.own.iter().position(|call| !call.is_open()) {
            self.advance(index);
        }
    }

    /// Lets everything arrive.
    pub fn settle(&mut self) {
        while (0..self.own.len()).any(|index| self.advance(index)) {}
    }

    fn execute(&mut self, index: usize) {
        let (server, call) = (&self.server, &mut self.own[index]);
        if matches!(call.request, Request::Watch(_)) && !self.may_watch {
            (call.request, self.was_refused) = (Request::Forbidden, true);
        }
        call.reply = Some(match &mut call.request {
            Request::Health | Request::List { .. } if self.etcd_lost.is_some() => {
                (500, String::new())
            }
            Request::Forbidden => (403, String::new()),
            Request::Health => (200, "ok".into()),
            Request::Review => (201, self.outside.review(self.may_watch).to_string()),
            Request::Discovery => {
                let status = if self.has_status {
                    r#",{"name":"things/status"}"#
                } else {
                    ""
                };
                (
                    200,
                    format!(r#"{{"resources":[{{"name":"things","verbs":["watch"]}}{status}]}}"#),
                )
            }
            Request::List { scope, limit, page } => {
                let [first, version, at] =
                    page.unwrap_or([0, server.version as usize, server.moment]);
                let names = server
                    .names()
                    .filter(|name| *name >= first && scope.may_hold(*name));
                let items = names.map(|name| (name, server.at(name, at)));
                let items: Vec<_> = items
                    .filter(|(name, stored)| scope.holds(*name, stored.state))
                    .collect();
                let next_page = items
                    .get(*limit)
                    .map(|(name, _)| format!("{name}-{version}-{at}"));
                if *limit == 1 {
                    self.listed.retain(|(_, sent, _)| self.now - *sent <= FRESH);
                    self.listed.push((server.version, call.sent, server.moment));
                }
                let view = View {
                    is_v2: false,
                    is_metadata: true,
                };
                (
                    200,
                    view.list(
                        version as Version,
                        items.into_iter().take(*limit),
                        &next_page.unwrap_or_default(),
                    ),
                )
            }
            Request::Watch(stream) => {
                stream.generation = server.generation;
                (200, String::new())
            }
        });
    }

    fn deliver_head(&mut self, index: usize) {
        let (id, (code, body)) = (self.own[index].id, self.own[index].reply.clone().unwrap());
        let owed = self.own[index].stream().map(|stream| self.owed_by(stream));
        if let (Request::Watch(stream), Some(owed)) = (&mut self.own[index].request, owed) {
            (stream.is_open, stream.owed) = (true, owed);
        }
        note!(self, "{id:?} gets {code} {body}");
        let (code, headers) = (StatusCode::from_u16(code).unwrap(), &HeaderMap::new());
        let connection = (!self.speaks_http1).then_some(ConnectionId(id.0 as usize % 2));
        self.tell(
            id,
            OwnReply::Head {
                code,
                headers,
                connection,
            },
        );
        if owed.is_none() {
            self.tell(id, OwnReply::Data(body.as_bytes()));
            self.tell(id, OwnReply::End);
        }
    }

    /// All that has happened so far, unless it goes on from a fresh list or from an open stream.
    fn owed_by(&self, new: &Stream) -> Moment {
        let lists = self
            .listed
            .iter()
            .filter(|(version, sent, _)| *version == new.version && self.now - *sent <= FRESH);
        let streams = self.own.iter().filter_map(OwnCall::stream);
        let renewed =
            streams.filter(|old| old.is_open && (old.scope, old.view) == (new.scope, new.view));
        let earlier = lists
            .map(|(.., moment)| *moment)
            .chain(renewed.map(|old| old.owed));
        earlier.min().unwrap_or(self.server.moment)
    }

    /// Only the first byte of its next event arrives.
    pub fn begin_event(&mut self, index: usize) {
        let Some(OwnCall {
            id,
            request: Request::Watch(stream),
            ..
        }) = self.own.get_mut(index)
        else {
            return;
        };
        let mut changes = self.server.changes_after(stream.version).iter();
        let has_event = changes.any(|change| stream.scope.shows(change));
        if has_event && stream.is_open && !stream.is_silent() && !stream.is_mid_event {
            stream.is_mid_event = true;
            let id = *id;
            note!(self, "{id:?} has a backlog");
            self.tell(id, OwnReply::Data(b"{"));
        }
    }

    fn deliver_event(&mut self, index: usize) -> bool {
        let OwnCall {
            id,
            request: Request::Watch(stream),
            ..
        } = &mut self.own[index]
        else {
            return false;
        };
        if self.etcd_lost.is_some() || stream.is_silent() {
            return false;
        }
        let mut changes = self.server.changes_after(stream.version).iter();
        let Some(&change) = changes.find(|change| stream.scope.shows(change)) else {
            stream.drained = self.server.moment;
            return false;
        };
        let (id, after) = (*id, change.after);
        stream.version = after.version;
        // What leaves a selector is shown as deleted, in the state that it had before.
        let (kind, state) = if stream.scope.holds(change.name, after.state) {
            ("MODIFIED", after.state)
        } else {
            ("DELETED", change.before)
        };
        let has_only_left = kind == "DELETED" && after.state.is_some();
        let event = stream
            .view
            .event(kind, change.name, after.version, state.unwrap());
        let arrived = usize::from(std::mem::take(&mut stream.is_mid_event));
        note!(
            self,
            "{id:?} shows {} {kind} at {}",
            change.name,
            after.version
        );
        if !has_only_left {
            self.seen
                .entry(change.name)
                .or_default()
                .knowledge
                .saw(after.since);
        }
        self.tell(id, OwnReply::Data(&event.as_bytes()[arrived..]));
        true
    }

    /// Delivers all its events, and then the kind's present version.
    pub fn bookmark(&mut self, index: usize) {
        let id = self
            .own
            .get(index)
            .filter(|call| call.is_open())
            .map(|call| call.id);
        let find = |rig: &Self| rig.own.iter().position(|call| Some(call.id) == id);
        while find(self).is_some_and(|index| self.deliver_event(index)) {}
        let version = self.server.version;
        if let Some(OwnCall {
            id,
            request: Request::Watch(stream),
            ..
        }) = find(self).map(|index| &mut self.own[index])
            && !stream.is_silent()
            && self.etcd_lost.is_none()
            && stream.version < version
        {
            let (id, object) = (
                *id,
                format!(r#"{{"metadata":{{"resourceVersion":"{version}"}}}}"#),
            );
            stream.version = version;
            note!(self, "{id:?} shows a bookmark at {version}");
            self.tell(
                id,
                OwnReply::Data(wire::event("BOOKMARK", &object).as_bytes()),
            );
        }
    }

    /// The first call silences a watch, whose version has gone from the cache. The next delivers the 410.
    pub fn expire(&mut self, index: usize) {
        if let Some(OwnCall {
            id,
            request: Request::Watch(stream),
            ..
        }) = self.own.get_mut(index)
            && std::mem::replace(&mut stream.is_expired, true)
            && stream.is_open
            && stream.hung.is_none()
        {
            let id = *id;
            note!(self, "{id:?} gets a 410");
            self.tell(
                id,
                OwnReply::Data(wire::event("ERROR", r#"{"code":410}"#).as_bytes()),
            );
        }
    }

    pub fn cut(&mut self, index: usize) {
        self.befall(index, OwnReply::Failed(OwnRequestError::Cut("cut".into())));
    }

    pub fn cut_own_calls(&mut self) {
        let ids: Vec<_> = self.own.iter().map(|call| call.id).collect();
        ids.into_iter()
            .for_each(|id| self.tell(id, OwnReply::Failed(OwnRequestError::Cut("cut".into()))));
    }

    pub fn send_goaway(&mut self, index: usize) {
        if self.own.get(index).is_some_and(OwnCall::is_open) {
            self.befall(index, OwnReply::ConnectionClosing);
        }
    }

    pub fn befall(&mut self, index: usize, news: OwnReply<'_>) {
        if let Some(id) = self.own.get(index).map(|call| call.id) {
            note!(self, "{id:?} is ended or turned away");
            self.tell(id, news);
        }
    }

    fn tell(&mut self, id: RequestId, news: OwnReply<'_>) {
        self.enter(|engine, now| engine.own_reply(id, news, now));
    }
}
