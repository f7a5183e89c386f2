//! The proxy's part in a stream, with a network and a clock that move only when told to.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::{
    client::{Ask, Client},
    server::{Server, Watch},
};
use crate::{
    api::{
        route::{Query, Route},
        rules_review,
    },
    engine::{
        Caller, ConnectionId, Decision, Effect, Engine, InFlight, Incoming, Inspection, Join,
        Outcome, OwnReply, Policy, Reason, RequestId, Settings, tests::review,
    },
};

const PATH: &str = "/api/v1/namespaces/a/configmaps";
/// The apiserver's longest for a watch that names none.
const USUAL_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Driver {
    engine: Engine,
    pub settings: Settings,
    pub server: Server,
    pub now: Instant,
    /// The connection that the next forward takes.
    pub connection: Option<ConnectionId>,
    /// Each client's latest watch, by its number.
    pub clients: BTreeMap<usize, Client>,
    pub feeds: Vec<Feed>,
    pub flights: Vec<Flight>,
    /// The health checks that have not been answered.
    pub checks: Vec<(RequestId, Option<ConnectionId>)>,
    /// The rules reviews that have not been answered.
    reviews: Vec<RequestId>,
    /// Since when the operator may start no watch. One that is open outlives the right.
    pub revoked: Option<Instant>,
    pub counts: BTreeMap<&'static str, usize>,
    identity: u64,
}

/// A forward that has no reply yet.
pub struct Flight {
    pub client: usize,
    ticket: InFlight,
    identity: u64,
    sent: Instant,
}

/// An upstream watch.
pub struct Feed {
    pub watch: Watch,
    /// The client, and when the proxy is to end its watch.
    pub reader: Option<(usize, Option<Instant>)>,
    inspection: Inspection,
    /// Whether it outlives its reader.
    is_kept: bool,
    /// Whether the engine must let no watch join it.
    is_suspect: bool,
    /// Whether its reader has joined it, and so has more than it would have directly.
    is_joined: bool,
    identity: u64,
    sent: Instant,
}

impl Driver {
    pub fn new(settings: Settings) -> Self {
        let now = Instant::now();
        Self {
            engine: Engine::new(settings, Policy::default(), now),
            settings,
            server: Server::new(),
            now,
            connection: Some(ConnectionId(1)),
            clients: BTreeMap::new(),
            feeds: Vec::new(),
            flights: Vec::new(),
            checks: Vec::new(),
            reviews: Vec::new(),
            revoked: None,
            counts: BTreeMap::new(),
            identity: 0,
        }
    }

    pub fn count(&self, name: &str) -> usize {
        self.counts.get(name).copied().unwrap_or(0)
    }

    fn note(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    /// The memory that the logs take.
    pub fn held(&self) -> usize {
        self.engine.streams.bytes()
    }

    pub fn is_watching(&self, client: usize) -> bool {
        self.feed_of(client).is_some() || self.flights.iter().any(|it| it.client == client)
    }

    pub fn feed_of(&self, client: usize) -> Option<usize> {
        let is_read = |feed: &Feed| feed.reader.is_some_and(|(own, _)| own == client);
        self.feeds.iter().position(is_read)
    }

    fn kept(&self, stream: RequestId) -> Option<usize> {
        let is_it = |feed: &Feed| feed.is_kept && feed.inspection.stream() == Some(stream);
        self.feeds.iter().position(is_it)
    }

    fn enter<T>(&mut self, input: impl FnOnce(&mut Engine, &mut [Feed], Instant) -> T) -> T {
        self.now += Duration::from_micros(1);
        let result = input(&mut self.engine, &mut self.feeds, self.now);
        for effect in self.engine.effects() {
            match effect {
                Effect::Send(call) if call.target == rules_review::PATH => {
                    self.reviews.push(call.id);
                    self.note("review");
                }
                Effect::Send(call) => {
                    assert_eq!(call.target, "/healthz");
                    let feed = self.kept(call.beside.unwrap()).expect("an open stream");
                    self.checks
                        .push((call.id, self.feeds[feed].watch.connection));
                    self.note("check");
                }
                Effect::Cancel(call) => {
                    self.checks.retain(|(own, _)| *own != call);
                    self.reviews.retain(|own| *own != call);
                    self.kept(call).map(|feed| self.feeds.remove(feed));
                }
                Effect::HandBack(_) => unreachable!("there is no Lease"),
                Effect::Tell(_) => {}
            }
        }
        let (held, room) = (self.held(), self.settings.max_bytes / 16);
        assert!(held <= room, "the logs take {held} bytes of {room}");
        result
    }

    /// Whether it joined. If not, it waits for [`Self::land`].
    pub fn send(&mut self, client: usize, ask: Ask) -> bool {
        assert!(!self.is_watching(client));
        self.clients.insert(client, Client::new(ask, &self.server));
        let query = ask.query();
        let incoming = Incoming {
            method: &Method::GET,
            path: PATH,
            route: &Route::parse(&Method::GET, PATH, &query),
            headers: &typed(header::ACCEPT, ask),
            body: Some(&Bytes::new()),
            caller: ask.caller,
        };
        match self.enter(|engine, _, now| engine.request(incoming, now)) {
            Decision::Answer(_) | Decision::Hold(_) => unreachable!("a watch has no whole answer"),
            Decision::Join(join) => self.join(client, ask, &join),
            Decision::Forward(ticket) => {
                let (identity, sent) = (self.identity, self.now);
                self.flights.push(Flight {
                    client,
                    ticket,
                    identity,
                    sent,
                });
                return false;
            }
        }
        true
    }

    fn join(&mut self, client: usize, ask: Ask, join: &Join) {
        assert!(ask.caller == Caller::Operator && !self.settings.observe_only);
        let feed = self.kept(join.stream).expect("an open stream");
        let feed = &mut self.feeds[feed];
        assert!(feed.reader.is_none(), "a stream has two readers");
        assert!(!feed.is_suspect, "its connection has failed a check");
        assert_eq!(
            feed.identity, self.identity,
            "the stream is another identity's"
        );
        assert_eq!(feed.watch.question, ask.question);
        assert!(ask.timeout.is_none_or(|it| it == join.lasts));
        let end = self.now + ask.timeout.unwrap_or_default();
        assert!(end <= feed.sent + self.settings.max_age, "beyond --max-age");
        assert!(
            end <= feed.watch.deadline,
            "the apiserver will end it early"
        );
        assert_eq!(
            join.missed_events.head.headers,
            [(header::CONTENT_TYPE, media(ask))]
        );

        feed.reader = Some((client, Some(self.now + join.lasts)));
        feed.is_joined = true;
        let backlog = join.missed_events.body();
        let reader = self.clients.get_mut(&client).unwrap();
        reader.receive(&backlog, &self.server);
        reader.receive(feed.inspection.unfinished().unwrap(), &self.server);
        self.note(if backlog.is_empty() {
            "join"
        } else {
            "join with a backlog"
        });
        self.check_joined();
    }

    /// No joined watch outlasts its right, or its stream's last sign of life, by more than the bound.
    fn check_joined(&self) {
        let is_recent = |since: Instant| self.now - since <= self.settings.verify_interval;
        for feed in self
            .feeds
            .iter()
            .filter(|feed| feed.is_joined && feed.reader.is_some())
        {
            assert!(self.revoked.is_none_or(is_recent), "its right is revoked");
            assert!(feed.watch.hung.is_none_or(is_recent), "its stream has hung");
        }
    }

    /// The apiserver gets the forward, and its head comes back.
    pub fn land(&mut self, flight: usize) {
        let Flight {
            client,
            ticket,
            identity,
            sent,
        } = self.flights.remove(flight);
        let ask = self.clients[&client].ask;
        if self.revoked.is_some() && ask.caller == Caller::Operator {
            let refusal = Outcome::Unread(StatusCode::FORBIDDEN);
            self.enter(|engine, _, now| engine.reply(ticket, refusal, now));
            return self.note("refused");
        }
        let (asked, is_kept) = (ask.query(), ticket.query().is_some());
        let query = Query(ticket.query().unwrap_or(&asked));
        let [ours, theirs] = [query, Query(&asked)].map(|it| it.without(&["timeoutSeconds"]));
        assert_eq!(ours, theirs);
        let timeout = query.get("timeoutSeconds").map(|it| it.parse().unwrap());
        let deadline = self.now + timeout.map_or(USUAL_TIMEOUT, Duration::from_secs);
        self.clients.insert(client, Client::new(ask, &self.server));

        let (connection, headers) = (self.connection, typed(header::CONTENT_TYPE, ask));
        let (inspection, end, reason) = self.enter(|engine, _, now| {
            let (route, ok) = (Route::parse(&Method::GET, PATH, &asked), StatusCode::OK);
            let forwarded = engine.reply(ticket, Outcome::Unread(ok), now).unwrap();
            let inspection =
                engine.begin_inspection(&route, &HeaderMap::new(), sent, ok, &headers, now);
            let mut inspection = inspection.unwrap();
            let lasts = forwarded.opening.and_then(|opening| {
                engine.open_stream(&opening, &mut inspection, &headers, connection, now);
                opening.lasts()
            });
            (inspection, lasts.map(|it| now + it), forwarded.reason)
        });
        assert_eq!(end.is_some(), is_kept);
        assert!(!is_kept || ask.caller == Caller::Operator && !self.settings.observe_only);
        assert!(
            end.is_none_or(|end| end <= deadline),
            "the apiserver will end it early"
        );
        self.feeds.push(Feed {
            watch: self
                .server
                .watch(ask.question, ask.from, connection, deadline),
            reader: Some((client, end)),
            inspection,
            is_kept,
            is_suspect: false,
            is_joined: false,
            identity,
            sent,
        });
        self.note(if reason == Reason::Observed {
            "observed"
        } else {
            "forward"
        });
    }

    /// Up to `most` bytes arrive, or else the watch's end.
    pub fn deliver(&mut self, feed: usize, most: usize) {
        let watch = &mut self.feeds[feed].watch;
        if watch.hung.is_some() {
            return;
        }
        watch.catch_up(&self.server);
        let length = most.min(watch.unsent.len());
        match length {
            0 if watch.is_over => return self.close(feed),
            0 => return,
            _ => {}
        }
        let rest = watch.unsent.split_off(length);
        let piece = std::mem::replace(&mut watch.unsent, rest);
        self.enter(|engine, feeds, now| engine.inspect(&mut feeds[feed].inspection, &piece, now));
        if let Some((client, _)) = self.feeds[feed].reader {
            self.clients
                .get_mut(&client)
                .unwrap()
                .receive(&piece, &self.server);
        }
    }

    /// All that is on its way arrives.
    pub fn settle(&mut self) {
        self.answer_reviews();
        while !self.flights.is_empty() {
            self.land(0);
        }
        for _ in 0..2 {
            (0..self.feeds.len())
                .rev()
                .for_each(|feed| self.deliver(feed, usize::MAX));
        }
        let working = self.feeds.iter().filter(|feed| feed.watch.hung.is_none());
        for (client, _) in working.filter_map(|feed| feed.reader) {
            assert!(
                self.clients[&client].has_all(&self.server),
                "client {client} misses events"
            );
        }
    }

    /// The memory budget has no room for the unfinished event.
    pub fn shed(&mut self, feed: usize) {
        self.enter(|engine, feeds, now| engine.shed(&mut feeds[feed].inspection, now));
    }

    pub fn hang_up(&mut self, client: usize) {
        self.flights.retain(|flight| flight.client != client);
        let Some(feed) = self.feed_of(client) else {
            return;
        };
        self.feeds[feed].reader = None;
        match self.feeds[feed].inspection.stream() {
            Some(stream) if self.feeds[feed].is_kept => {
                self.enter(|engine, _, now| engine.park(stream, now))
            }
            _ => self.close(feed),
        }
    }

    fn close(&mut self, feed: usize) {
        if let Some(stream) = self.feeds.remove(feed).inspection.stream() {
            self.enter(|engine, _, now| engine.stream_closed(stream, now));
        }
    }

    /// Watches end as their times come.
    pub fn pass(&mut self, time: Duration) {
        self.now += time;
        let (now, mut due) = (self.now, Vec::new());
        for feed in &mut self.feeds {
            feed.watch.is_over |= feed.watch.deadline <= now;
            due.extend(
                feed.reader
                    .filter(|(_, end)| end.is_some_and(|end| end <= now)),
            );
        }
        due.into_iter().for_each(|(client, _)| self.hang_up(client));
        self.enter(|engine, _, now| engine.tick(now));
        self.check_joined();
    }

    pub fn answer_reviews(&mut self) {
        let verbs = review::operator_verbs(self.revoked.is_none());
        let (body, headers) = (review::allowing(&verbs).to_string(), &HeaderMap::new());
        for call in self.reviews.clone() {
            let head = OwnReply::Head {
                code: StatusCode::CREATED,
                headers,
                connection: None,
            };
            for news in [head, OwnReply::Data(body.as_bytes()), OwnReply::End] {
                self.enter(|engine, _, now| engine.own_reply(call, news, now));
            }
        }
    }

    /// `None` says that its connection takes no more requests.
    pub fn answer_check(&mut self, code: Option<u16>) {
        let Some(&(call, connection)) = self.checks.first() else {
            return;
        };
        let headers = &HeaderMap::new();
        let news = code.map_or(OwnReply::ConnectionClosing, |code| {
            let code = StatusCode::from_u16(code).unwrap();
            OwnReply::Head {
                code,
                headers,
                connection,
            }
        });
        self.enter(|engine, _, now| engine.own_reply(call, news, now));
        let is_failure = code.is_some_and(|code| code >= 500);
        for feed in self
            .feeds
            .iter_mut()
            .filter(|it| it.is_kept && it.watch.connection == connection)
        {
            assert!(!is_failure, "a stream outlives a failed check");
            feed.is_suspect |= code.is_none();
        }
        if is_failure {
            self.note("failed check");
        }
    }

    pub fn change_identity(&mut self) {
        self.identity += 1;
        let identity = self.identity;
        self.enter(|engine, _, now| engine.identity(identity, now));
        assert!(
            self.feeds.iter().all(|feed| !feed.is_kept),
            "a stream outlives its identity"
        );
    }
}

fn media(ask: Ask) -> HeaderValue {
    HeaderValue::from_static(ask.media_type())
}

fn typed(name: header::HeaderName, ask: Ask) -> HeaderMap {
    HeaderMap::from_iter([(name, media(ask))])
}
