//! The apiserver, the engine as the proxy drives it, and an informer with its work queue.

use std::{
    collections::{BTreeMap, VecDeque},
    task::Waker,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use serde_json::{Value, json};

use crate::{
    api::{media::Encoding, reply::Reply, route::Route},
    engine::{
        Caller, Decision, Engine, Incoming, Inspection, Outcome, Policy, Resume, Settings, TICK,
        ThinnedWatch, WatchKey,
    },
};

pub const COLLECTION: &str = "/apis/example.com/v1/namespaces/a/widgets";
pub const WRITE_TIME: Duration = Duration::from_millis(5);
pub const SECOND: Duration = Duration::from_secs(1);

pub fn calming() -> Settings {
    Settings {
        calm: true,
        join_watches: false,
        ..Settings::for_tests()
    }
}

pub fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().into()
}

fn json_headers() -> HeaderMap {
    let pairs = [
        ("content-type", "application/json"),
        ("user-agent", "operator/1"),
    ];
    HeaderMap::from_iter(pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())))
}

pub fn arrive<T>(
    method: Method,
    path: &str,
    query: &str,
    take: impl FnOnce(Incoming<'_>) -> T,
) -> T {
    take(Incoming {
        method: &method,
        path,
        route: &Route::parse(&method, path, query),
        headers: &json_headers(),
        body: Some(&Bytes::from_static(b"{}")),
        caller: Caller::Operator,
    })
}

struct OpenWatch {
    thinned: Option<ThinnedWatch>,
    inspection: Inspection,
    /// The version of the last event that the apiserver has sent.
    position: u64,
}

pub struct World {
    pub engine: Engine,
    settings: Settings,
    policy: Policy,
    pub now: Instant,
    start: Instant,
    next_tick: Instant,
    pub stored: BTreeMap<String, Value>,
    /// The event at index `i` has the version `i + 2`, as in etcd.
    events: Vec<Value>,
    watch: Option<OpenWatch>,
    marker: Option<WatchKey>,
    /// What the proxy has sent, and the informer has yet to read.
    in_transit: VecDeque<Value>,
    pub is_reading: bool,
    pub echo_comes_first: bool,
    pub loses_next_410: bool,
    pub shows_only_metadata: bool,
    /// Of the informer's watches.
    pub headers: HeaderMap,
    pub cache: BTreeMap<String, Value>,
    last_version: u64,
    pub queue: VecDeque<String>,
    pub writes: usize,
    pub conflicts: usize,
    pub relists: usize,
    pub late_events: usize,
}

impl World {
    /// The objects are named by their numbers, and are all in the work queue.
    pub fn new(settings: Settings, policy: Policy, objects: usize) -> Self {
        let now = Instant::now();
        let mut world = Self {
            engine: Engine::new(settings, policy.clone(), now),
            settings,
            policy,
            now,
            start: now,
            next_tick: now,
            stored: BTreeMap::new(),
            events: Vec::new(),
            watch: None,
            marker: None,
            in_transit: VecDeque::new(),
            is_reading: true,
            echo_comes_first: false,
            loses_next_410: false,
            shows_only_metadata: false,
            headers: json_headers(),
            cache: BTreeMap::new(),
            last_version: 0,
            queue: VecDeque::new(),
            writes: 0,
            conflicts: 0,
            relists: 0,
            late_events: 0,
        };
        for name in 0..objects {
            world.store("user", &name.to_string(), &json!({"spec": {"n": 0}}));
        }
        world.list();
        world.resume();
        world
    }

    fn latest(&self) -> u64 {
        self.events.len() as u64 + 1
    }

    /// Merges `patch` into the object, which is made if need be. A no-op stores nothing.
    pub fn store(&mut self, manager: &str, name: &str, patch: &Value) -> Value {
        let new = json!({"apiVersion": "example.com/v1", "kind": "Widget",
            "metadata": {"name": name, "namespace": "a", "managedFields": []}});
        let before = self.stored.get(name).cloned();
        let mut object = before.clone().unwrap_or(new);
        json_patch::merge(&mut object, patch);
        if before.as_ref() == Some(&object) {
            return object;
        }
        let time = std::time::UNIX_EPOCH + (self.now - self.start);
        let time = humantime::format_rfc3339_seconds(time).to_string();
        let managers = object["metadata"]["managedFields"].as_array_mut().unwrap();
        managers.retain(|entry| entry["manager"] != manager);
        managers.push(json!({"manager": manager, "time": time}));
        let object = self.add_event(
            if before.is_some() {
                "MODIFIED"
            } else {
                "ADDED"
            },
            object,
        );
        self.stored.insert(name.into(), object.clone());
        object
    }

    pub fn delete(&mut self, name: &str) {
        if let Some(object) = self.stored.remove(name) {
            self.add_event("DELETED", object);
        }
    }

    fn add_event(&mut self, kind: &str, mut object: Value) -> Value {
        object["metadata"]["resourceVersion"] = (self.latest() + 1).to_string().into();
        let mut shown = object.clone();
        if self.shows_only_metadata {
            shown = json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]});
        }
        self.events.push(json!({"type": kind, "object": shown}));
        object
    }

    /// A write by the operator. If it `names_version`, that is the one in its cache.
    pub fn write(&mut self, name: &str, patch: &Value, names_version: bool) -> bool {
        let path = format!("{COLLECTION}/{name}");
        let now = self.now;
        let decision = arrive(Method::PUT, &path, "", |it| self.engine.request(it, now));
        let Decision::Forward(in_flight) = decision else {
            panic!("a write was not forwarded");
        };
        self.writes += 1;
        self.now += WRITE_TIME;
        let stored = self.stored.get(name).map(version);
        let (code, body) = if stored.is_none() {
            (StatusCode::NOT_FOUND, json!({}))
        } else if names_version && stored != self.cache.get(name).map(version) {
            self.conflicts += 1;
            (StatusCode::CONFLICT, json!({}))
        } else {
            (StatusCode::OK, self.store("operator", name, patch))
        };
        if self.echo_comes_first {
            self.deliver();
        }
        let (headers, body) = (json_headers(), body.to_string());
        let reply = Reply::new(code, &headers, Some(body.as_bytes()));
        self.engine
            .reply(in_flight, Outcome::Replied(&reply), self.now);
        self.pass(Duration::ZERO);
        code.is_success()
    }

    /// Lets time pass, with no work done.
    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            if self.now >= self.next_tick {
                self.engine.tick(self.now);
                self.engine.effects();
                self.next_tick = self.now + TICK;
            }
            self.deliver();
            if self.now >= end {
                return;
            }
            self.now = end.min(self.next_tick);
        }
    }

    /// Gives each queued object to `reconcile` for this long. Returns the writes a second.
    pub fn work(&mut self, time: Duration, mut reconcile: impl FnMut(&mut Self, &str)) -> f64 {
        let (end, writes) = (self.now + time, self.writes);
        while self.now < end {
            match self.queue.pop_front() {
                Some(name) => reconcile(self, &name),
                None => self.pass(TICK.min(end - self.now)),
            }
        }
        (self.writes - writes) as f64 / time.as_secs_f64()
    }

    /// A pass of a hot loop.
    pub fn stamp(&mut self, name: &str) {
        let patch = json!({"status": {"at": self.writes}});
        if self.cache.contains_key(name) && !self.write(name, &patch, true) {
            self.enqueue(name);
        }
    }

    fn enqueue(&mut self, name: &str) {
        if !self.queue.iter().any(|queued| queued == name) {
            self.queue.push_back(name.into());
        }
    }

    /// Moves all events as far as they can go.
    pub fn deliver(&mut self) {
        let position = self
            .watch
            .as_ref()
            .map_or(self.latest(), |watch| watch.position);
        let events = self.events[position as usize - 1..].iter();
        let chunk = String::from_iter(events.map(|event| format!("{event}\n")));
        self.relay(&chunk);
    }

    pub fn bookmark(&mut self) {
        self.deliver();
        let object = json!({"metadata": {"resourceVersion": self.latest().to_string()}});
        self.relay(&format!(
            "{}\n",
            json!({"type": "BOOKMARK", "object": object})
        ));
    }

    fn relay(&mut self, chunk: &str) {
        let (latest, now) = (self.latest(), self.now);
        let Some(watch) = &mut self.watch else { return };
        watch.position = latest;
        let mut out = Vec::new();
        let (first, second) = chunk.as_bytes().split_at(chunk.len() / 3);
        for piece in [first, second]
            .into_iter()
            .filter(|piece| !piece.is_empty())
        {
            self.engine.inspect(&mut watch.inspection, piece, now);
            match &mut watch.thinned {
                Some(thinned) => self.engine.floods().thin(thinned, piece, now, &mut out),
                None => out.extend(piece),
            }
        }
        if let Some(thinned) = &watch.thinned
            && self
                .engine
                .floods()
                .send_due(thinned, Waker::noop(), now, &mut out)
                .has_reordered
        {
            self.marker = Some(thinned.key);
        }
        self.send(&out);
    }

    fn send(&mut self, bytes: &[u8]) {
        let events = serde_json::Deserializer::from_slice(bytes).into_iter::<Value>();
        self.in_transit.extend(events.map(Result::unwrap));
        if self.is_reading {
            self.read(usize::MAX);
        }
    }

    /// The informer reads up to this many events.
    pub fn read(&mut self, count: usize) {
        for _ in 0..count.min(self.in_transit.len()) {
            let mut event = self.in_transit.pop_front().unwrap();
            let object = event["object"].take();
            self.late_events += usize::from(version(&object) < self.last_version);
            self.last_version = version(&object);
            if event["type"] == "BOOKMARK" {
                continue;
            }
            let name = name_of(&object);
            let known = self.cache.get(&name).map(version);
            assert!(
                known <= Some(version(&object)),
                "{name} went back from {known:?}: {object}"
            );
            match event["type"].as_str().unwrap() {
                "DELETED" => drop(self.cache.remove(&name)),
                "ADDED" => drop(self.cache.insert(name.clone(), object)),
                _ => assert!(
                    self.cache.insert(name.clone(), object).is_some(),
                    "{name} came back"
                ),
            }
            self.enqueue(&name);
        }
    }

    /// The watch ends in good order, after all that was held. The informer may not read it all.
    pub fn end_watch(&mut self) {
        let mut out = Vec::new();
        if let Some(OpenWatch {
            thinned: Some(thinned),
            ..
        }) = &mut self.watch
        {
            self.engine.floods().stop_thinning(thinned, &mut out);
        }
        self.send(&out);
        self.cut_watch();
    }

    /// What the informer has not read is lost.
    pub fn cut_watch(&mut self) {
        self.in_transit.clear();
        if let Some(OpenWatch {
            thinned: Some(thinned),
            ..
        }) = self.watch.take()
        {
            self.engine.floods().close_watch(&thinned, self.now);
        }
    }

    pub fn restart_proxy(&mut self) {
        self.cut_watch();
        self.engine = Engine::new(self.settings, self.policy.clone(), self.now);
        if let Some(key) = self.marker {
            self.engine.floods().lose_watch(key);
        }
    }

    pub fn restart_operator(&mut self) {
        self.cut_watch();
        self.list();
    }

    fn list(&mut self) {
        let now = self.now;
        drop(arrive(Method::GET, COLLECTION, "", |it| {
            self.engine.request(it, now)
        }));
        self.cache = self.stored.clone();
        self.last_version = self.latest();
        self.queue = self.cache.keys().cloned().collect();
    }

    fn query(&self) -> String {
        format!("watch=true&resourceVersion={}", self.last_version)
    }

    fn open(&mut self) -> Option<ThinnedWatch> {
        arrive(Method::GET, COLLECTION, &self.query(), |it| {
            self.engine
                .floods()
                .open_watch(it.route, &self.headers, self.now)
        })
    }

    /// The informer tries to resume, and the apiserver can't be reached.
    pub fn fail_to_resume(&mut self) {
        if self.watch.is_none()
            && let Some(thinned) = self.open()
        {
            self.engine.floods().close_watch(&thinned, self.now);
        }
    }

    /// The informer resumes, unless its watch is open.
    pub fn resume(&mut self) {
        if self.watch.is_some() {
            return;
        }
        let mut thinned = self.open();
        let mut position = self.last_version;
        if let Some(thinned) = &mut thinned {
            if !self
                .engine
                .floods()
                .watch_accepted(thinned, Some(Encoding::Json), self.now)
            {
                self.marker = None;
            }
            if thinned.resume == Resume::Relist {
                self.engine.floods().close_watch(thinned, self.now);
                if std::mem::take(&mut self.loses_next_410) {
                    return;
                }
                self.relists += 1;
                self.list();
                return self.resume();
            }
            if let Resume::From(version) = thinned.resume {
                position = version.get();
            }
        }
        let now = self.now;
        let inspection = arrive(Method::GET, COLLECTION, &self.query(), |it| {
            self.engine.begin_inspection(
                it.route,
                &self.headers,
                now,
                StatusCode::OK,
                it.headers,
                now,
            )
        });
        self.watch = Some(OpenWatch {
            thinned,
            inspection: inspection.unwrap(),
            position,
        });
    }

    /// Another client opens the same watch, and keeps it open.
    pub fn open_twin(&mut self) {
        arrive(Method::GET, COLLECTION, "watch=true", |it| {
            self.engine
                .floods()
                .open_watch(it.route, it.headers, self.now)
        });
    }
}
