//! Finding floods, and slowing them under `--calm` or `--coalesce`. `rules/floods/` has the rules.
//!
//! | To see | Read |
//! |---|---|
//! | How writes and events show a loop or a fight | [`loops`], then [`written`], [`own_writes`] and [`history`] |
//! | When an object's events are held | [`calm`], and [`thinning`] for one watch |
//! | Why no held event is lost | [`queue`], then [`watches`] |
//! | Retry storms, and objects that pile up | [`storms`], [`piles`] |
//!
//! Nothing here answers a request, and the other savings see each event before it is held.

mod calm;
mod finding;
mod history;
mod loops;
mod own_writes;
mod owners;
mod piles;
mod queue;
mod rate;
mod storms;
mod thinning;
mod watch_key;
mod watches;
mod written;

use std::time::{Duration, Instant};

pub use finding::{Calming, Flood, FloodKind};
use history::{Content, EventClass};
use http::{HeaderMap, StatusCode};
use loops::{HeldEvents, Loops, WriteOutcome};
use piles::Piles;
pub use rate::Rate;
use serde::{Deserialize, Serialize};
use storms::{RequestKey, Storms};
pub use thinning::ThinnedWatch;
pub use watch_key::WatchKey;
pub use watches::Resume;
use watches::Watches;
use written::Write;

use super::{
    rules::{
        eligibility::{Policy, is_always_forwarded},
        floods::{pile, retry},
    },
    types::{Incoming, ObjectKey, ResourceKey, Settings},
};
use crate::api::{
    ResourceVersion, Unreadable,
    body::WriteTarget,
    event::{Event, EventKind, Frame},
    fields,
    impersonation::Impersonation,
    media::ContentType,
    object::{ExpectedForm, Object, ReplyObjects, Shape},
    reply::Reply,
    resource::Resource,
    route::{Route, Verb},
    status::Status,
};

/// The written objects get one part in this many of `--max-memory`, and so do the held events.
const SHARE: usize = 4;

/// How much `--calm` has slowed, or in observe mode would have.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct CalmCounts {
    pub held_events: u64,
    pub delayed_requests: u64,
}

/// What is remembered of a forward.
pub struct SentRequest {
    request: RequestKey,
    is_counted_in_piles: bool,
    write: Option<(Write, ExpectedForm)>,
}

/// What is remembered of a relayed watch.
pub struct RelayedWatch {
    key: WatchKey,
    resource: ResourceKey,
    /// Until its first event, which may be an error.
    request: Option<RequestKey>,
}

/// All that is known of floods.
pub struct Floods {
    settings: Settings,
    policy: Policy,
    loops: Loops,
    storms: Storms,
    piles: Piles,
    watches: Watches,
    pub(super) counts: CalmCounts,
}

impl SentRequest {
    /// Whether the reply's body is needed, for the version of the echo.
    pub fn needs_body(&self, code: StatusCode) -> bool {
        self.write.is_some() && code == StatusCode::OK
    }
}

impl RelayedWatch {
    /// For a watch that the apiserver has accepted.
    pub fn new(route: &Route<'_>, headers: &HeaderMap) -> Self {
        Self {
            key: WatchKey::of(route, headers),
            resource: ResourceKey::new(route.resource),
            request: Some(RequestKey::new(route, route.name, headers)),
        }
    }
}

impl Floods {
    pub(super) fn new(settings: Settings, policy: Policy) -> Self {
        Self {
            loops: Loops::new(settings.max_bytes / SHARE, settings.seed),
            storms: Storms::new(),
            piles: Piles::new(),
            watches: Watches::default(),
            counts: CalmCounts::default(),
            settings,
            policy,
        }
    }

    /// Whether `--calm` covers the resource, in either mode. A Lease is never slowed.
    fn is_covered(&self, resource: Resource<'_>) -> bool {
        self.settings.calm && resource != Resource::LEASES && !self.policy.excludes(resource)
    }

    fn calms(&self, resource: Resource<'_>) -> bool {
        self.is_covered(resource) && !self.settings.observe_only
    }

    /// How long a request has to wait before the engine is asked about it. Ask once for each request.
    pub fn delay(&mut self, incoming: &Incoming<'_>, now: Instant) -> Duration {
        let resource = incoming.route.resource;
        if self.storms.is_empty() || !self.is_covered(resource) {
            return Duration::ZERO;
        }
        let delay = self.storms.delay(&request_key(incoming), now);
        if !delay.is_zero() {
            self.counts.delayed_requests += 1;
        }
        if self.calms(resource) {
            delay
        } else {
            Duration::ZERO
        }
    }

    /// A request is forwarded. `None` if it names no resource, or a Lease: a late renewal can cost the leadership.
    pub(super) fn begin_forward(
        &mut self,
        incoming: &Incoming<'_>,
        now: Instant,
    ) -> Option<SentRequest> {
        let route = incoming.route;
        if !route.is_resource() || route.resource == Resource::LEASES {
            return None;
        }
        let request = request_key(incoming);
        let is_edit = matches!(route.verb, Verb::Update | Verb::Patch)
            && route.is_on_object_status_or_scale()
            && !route.query.is_dry_run()
            && !is_always_forwarded(route.resource);
        let mut write = None;
        if is_edit {
            let sent = Write {
                object: request.object.clone(),
                verb: route.verb,
                is_status: route.subresource == "status",
                sent: now,
            };
            // `--coalesce` has to know even the first echo from someone else's change.
            if self.policy.window(route.resource).is_some() {
                self.loops.follow(&sent);
            }
            self.loops.write_sent(&sent, || incoming.field_manager());
            write = Some((sent, ExpectedForm::of_request(route, incoming.headers)));
        }
        Some(SentRequest {
            request,
            is_counted_in_piles: pile::counts_toward_pile_up(route),
            write,
        })
    }

    /// Takes in the reply to a forward.
    pub(super) fn replied(
        &mut self,
        sent: &SentRequest,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
        now: Instant,
    ) {
        let request = &sent.request;
        if retry::is_failure(request.verb, code) {
            self.storms.failed(request, code, now);
        } else if request.verb != Verb::Watch {
            // A watch can still fail, with its first event.
            self.storms.succeeded(request);
        }
        let growth = pile::growth(request.verb, code);
        if sent.is_counted_in_piles && growth != 0 {
            self.piles.add(&request.object, growth, now);
        }
        let Some((write, expected_form)) = &sent.write else {
            return;
        };
        let outcome = match (code, reply) {
            (StatusCode::OK, Some(reply)) => {
                version_in(reply, expected_form).map_or(WriteOutcome::Other, WriteOutcome::Stored)
            }
            (StatusCode::CONFLICT, _) => WriteOutcome::Conflict,
            _ => WriteOutcome::Other,
        };
        if self.loops.write_ended(write, outcome, now) == HeldEvents::Release {
            self.watches.release(&write.object, now);
        }
    }

    /// Takes in an event of a relayed watch, before the operator gets it or it is held.
    pub(super) fn inspect(&mut self, watch: &mut RelayedWatch, frame: Frame<'_>, now: Instant) {
        let request = watch.request.take();
        let follows_children = self.loops.follows_children(now);
        if request.is_none() && !follows_children && !self.loops.follows(&watch.resource) {
            return;
        }
        let Ok(event) = frame.event() else { return };
        if let Some(request) = request {
            match event.kind {
                EventKind::Error => self.storms.failed(&request, error_code(&event), now),
                _ => self.storms.succeeded(&request),
            }
        }
        let Ok(ReplyObjects::Object(object)) = event.shown() else {
            return;
        };
        let key = ObjectKey::new(watch.resource.resource(), &object.namespace, &object.name);
        let mut class = EventClass::default();
        if event.kind == EventKind::Deleted {
            self.loops.forget(&key);
        } else if event.kind == EventKind::Modified
            && let Ok(revision) = object.revision()
        {
            let read_content = || content(&event, &object);
            self.inspect_change(watch.key, &key, revision.version, read_content, now);
            class = self.loops.class_of(watch.key, &key, revision.version);
        }
        if follows_children && !class.is_echo {
            self.loops.child_changed(&key, &object.related_names());
        }
    }

    fn inspect_change(
        &mut self,
        watch: WatchKey,
        key: &ObjectKey,
        version: ResourceVersion,
        read_content: impl FnOnce() -> Option<Content>,
        now: Instant,
    ) {
        let resource = key.resource();
        let mut shortest_hold = self.policy.window(resource);
        if self.calms(resource) {
            shortest_hold.get_or_insert_default();
        }
        let is_calmable = self
            .loops
            .event(watch, key, version, read_content, shortest_hold, now);
        if is_calmable && self.is_covered(resource) {
            self.counts.held_events += 1;
        }
    }

    /// For a request to watch, before the engine is asked about it. `None` if no event of it is ever held.
    pub fn open_watch(
        &mut self,
        route: &Route<'_>,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<ThinnedWatch> {
        let window = self.policy.window(route.resource);
        if route.resource == Resource::LEASES || (window.is_none() && !self.calms(route.resource)) {
            return None;
        }
        let mut from = None;
        if !route.query.is_set("sendInitialEvents")
            && let Some(version) = route.query.get("resourceVersion")
        {
            from = ResourceVersion::parse(version.as_bytes()).ok();
        }
        let key = WatchKey::of(route, headers);
        let impersonates = Impersonation::of(headers).is_some();
        let (id, resume) = self.watches.open(key, from, impersonates, now);
        Some(ThinnedWatch {
            resume,
            key,
            resource: ResourceKey::new(route.resource),
            id,
            selection: watch_key::selection(route),
            named: from,
            window,
            decoder: None,
        })
    }

    /// A list has been asked for, whether or not it is then forwarded.
    pub(super) fn listed(&mut self, route: &Route<'_>, headers: &HeaderMap) {
        // A tenant's list does not fill the cache of the client that was told to list again.
        if !Impersonation::of(headers).is_some() {
            self.watches.listed(watch_key::selection(route));
        }
    }

    /// An earlier process has reordered the events of this watch, so its client has to list again.
    pub fn lose_watch(&mut self, key: WatchKey) {
        self.watches.lose(key);
    }

    pub(super) fn tick(&mut self, now: Instant) {
        self.loops.expire(now);
        self.storms.expire(now);
        self.watches.tick(now);
    }

    /// The memory that counts toward `--max-memory`.
    pub(super) fn bytes(&self) -> usize {
        self.loops.bytes() + self.watches.bytes()
    }

    /// The floods that are going on, one for each object.
    pub(super) fn find(&self, now: Instant) -> Vec<Flood> {
        let is_on = self.settings.calm && !self.settings.observe_only;
        let uncalmed = if is_on {
            Calming::NotSlowed
        } else {
            Calming::Off
        };
        let of_storm = |request: &RequestKey| {
            if self.calms(request.object.resource()) {
                Calming::Slowed
            } else {
                uncalmed
            }
        };
        let mut floods = Vec::new();
        self.loops.find(&mut floods, uncalmed, now);
        self.storms.find(&mut floods, of_storm, now);
        self.piles.find(&mut floods, now);
        floods
    }
}

fn request_key(incoming: &Incoming<'_>) -> RequestKey {
    let route = incoming.route;
    if route.verb == Verb::Create
        && route.name.is_empty()
        && let (Some(body), Some(media)) = (incoming.body, ContentType::of(incoming.headers))
        && let Ok(target) = WriteTarget::read(body, media)
    {
        return RequestKey::new(route, &target.name, incoming.headers);
    }
    RequestKey::new(route, route.name, incoming.headers)
}

fn version_in(
    reply: &Reply<'_>,
    expected_form: &ExpectedForm,
) -> Result<ResourceVersion, Unreadable> {
    match reply.shown(expected_form)? {
        ReplyObjects::Object(object) => Ok(object.revision()?.version),
        ReplyObjects::Table(_) => Err(Unreadable),
    }
}

fn content(event: &Event<'_>, object: &Object<'_>) -> Option<Content> {
    let (body, encoding) = event.body()?;
    Some(Content {
        fields: fields::read(body, encoding).ok()?,
        managers: object.managers(),
        is_whole: object.form.shape == Shape::Full,
    })
}

/// The status that an ERROR event stands for.
fn error_code(event: &Event<'_>) -> StatusCode {
    let status = event
        .body()
        .and_then(|(body, encoding)| Status::read(body, encoding).ok());
    match status.as_ref().map(Status::reason) {
        Some("Expired" | "Gone") => StatusCode::GONE,
        Some("Timeout") => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
