//! Why no replayed list is older than anything that has passed through.
//!
//! 1. Only a list that names no version is kept. It is a consistent read, so it holds all that the
//!    operator had seen when it was sent.
//! 2. What is seen between its sending and its reply stops it being kept, unless that has a version
//!    which the list has reached.
//! 3. What is seen later is checked against it before the operator gets that. So is each event of
//!    the own watch, which leaves the watch's lag as the only staleness.
//! 4. While a write to the resource may still land, nothing is replayed, and no list that is sent
//!    meanwhile is kept.

use std::time::Duration;

use foldhash::HashMap;

use crate::{
    api::{
        ResourceVersion,
        id::Id,
        list::{ListReader, Listed},
        media::accepts,
        object::ExpectedForm,
        reply::Reply,
        resource::Resource,
        route::Verb,
        selector::{Labels, Selector},
    },
    engine::{
        rules::{
            eligibility::is_always_forwarded,
            freshness::{self, Backing, Checkpoint, Freshness},
        },
        types::{Incoming, ObjectKey, Observation, ObservedList, Reason, Settings},
    },
};

/// A row of the table of items, and the allocations of its key and its labels.
const ITEM_BYTES: usize = 2 * size_of::<(ObjectKey, Item)>() + 64;

/// Rule 1: whether a request is a list that may be kept.
pub fn is_replayable(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let lacks = |name| route.query.get(name).is_none_or(|value| value.is_empty());
    route.verb == Verb::List
        && !is_always_forwarded(route.resource)
        && lacks("resourceVersion")
        && lacks("continue")
        // A table shows ages, which change with time.
        && !accepts(incoming.headers, "as=Table")
}

/// Rule 2: whether a list may be kept. `sent` is `None` if its resource was not followed yet.
pub fn may_keep(contents: &ListContents, resource: &Freshness, sent: Option<Checkpoint>) -> bool {
    sent.is_some_and(|sent| !resource.has_overtaken(sent, contents.version))
}

/// For how long a list may be replayed.
pub fn lifetime(incoming: &Incoming<'_>, backing: Backing, settings: &Settings) -> Duration {
    let lifetime = freshness::lifetime(backing, settings);
    // Some servers give each user only its own part of a cluster-wide list, as OpenShift does with
    // projects. The own watch runs as the operator, and does not show when a tenant's part changes.
    if incoming.route.namespace.is_empty() && incoming.impersonation().is_some() {
        return lifetime.min(settings.verify_interval);
    }
    lifetime
}

/// What is known when a kept list is asked for again.
pub struct Facts {
    /// Whether an own watch has been synced since the list was sent. `Ok` under `--max-stale`.
    pub synced: Result<(), Reason>,
    /// A write to any object of the resource may still land.
    pub is_being_written: bool,
    /// The operator has been shown a change since the list was sent.
    pub is_outdated: bool,
    /// There has been an invalidation since then.
    pub is_invalidated: bool,
    pub age: Duration,
    pub lifetime: Duration,
}

/// `Ok` if a kept list may be replayed. `is_allowed` is asked last, since asking schedules a rules review.
pub fn check(facts: &Facts, is_allowed: impl FnOnce() -> bool) -> Result<(), Reason> {
    facts.synced?;
    if facts.is_being_written {
        return Err(Reason::InFlight);
    }
    if facts.is_outdated {
        return Err(Reason::Outdated);
    }
    if facts.is_invalidated {
        return Err(Reason::Invalidated);
    }
    if facts.age >= facts.lifetime {
        return Err(Reason::Expired);
    }
    if !is_allowed() {
        return Err(Reason::Verifying);
    }
    Ok(())
}

/// The objects that a list holds.
pub struct ListContents {
    pub version: ResourceVersion,
    /// A hash of the names and versions of its items.
    pub digest: Id,
    /// The memory that this takes.
    pub bytes: usize,
    selector: Selector,
    items: HashMap<ObjectKey, Item>,
}

struct Item {
    version: Option<ResourceVersion>,
    labels: Option<Labels>,
}

impl ListContents {
    /// `None` unless the reply is a whole list with a version.
    pub fn read(
        resource: Resource<'_>,
        selector: Selector,
        expected_form: ExpectedForm,
        reply: &Reply<'_>,
    ) -> Option<Self> {
        let mut items = HashMap::default();
        let mut bytes = 0;
        let mut digest = Id::of(());
        let mut end = None;
        let mut note = |listed: Listed<'_>| match listed {
            Listed::Item(object) => {
                let key = ObjectKey::new(resource, &object.namespace, &object.name);
                let labels = object.labels();
                let version = object.revision().ok().map(|revision| revision.version);
                bytes += ITEM_BYTES + key.as_str().len() + labels.as_ref().map_or(0, Labels::bytes);
                digest = Id::of((digest, &key, version.map(ResourceVersion::get)));
                items.insert(key, Item { version, labels });
            }
            Listed::End(last) => end = Some(last),
        };
        let mut reader = ListReader::new(reply.encoding()?, expected_form).ok()?;
        reader.feed(reply.body()?, &mut note).ok()?;
        let end = end?;
        if !end.next_page.is_empty() {
            return None;
        }
        Some(Self {
            version: end.version?,
            digest,
            bytes,
            selector,
            items,
        })
    }

    /// Rule 3, for an observation in the list's namespace. What is not understood contradicts it.
    pub fn is_contradicted_by(&self, observation: &Observation) -> bool {
        if let Some(version) = observation.version()
            && version <= self.version
        {
            return false;
        }
        match observation {
            Observation::Object { key, labels, .. } => {
                let may_enter = || {
                    self.selector
                        .may_select(key.namespace(), key.name(), labels.as_ref())
                };
                self.items.contains_key(key) || may_enter()
            }
            Observation::Absent(key) => self.items.contains_key(key),
            Observation::List(other) => {
                let mut items = self.items.iter();
                items.any(|(key, item)| may_have_lost(other, key, item))
            }
            Observation::Unknown(_) => true,
        }
    }
}

/// Whether an item of a kept list may have gone missing from another list.
fn may_have_lost(list: &ObservedList, key: &ObjectKey, item: &Item) -> bool {
    if !list.namespace.is_empty() && list.namespace != key.namespace() {
        return false;
    }
    // If the list held the same names while the item was at its version, it has lost nothing.
    // Without this, two lists whose selectors are not understood would end each other for ever.
    if item.version.is_some() && list.had_same_names_at >= item.version {
        return false;
    }
    if let Some(names) = &list.names
        && names.contains(&Id::of(key))
    {
        return false;
    }
    list.selector
        .may_select(key.namespace(), key.name(), item.labels.as_ref())
}
