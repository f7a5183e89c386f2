//! What each request did to its object, and what others had done to that before.
//!
//! Where the log lacks bodies there are two histories. In the **low** one every write that may have
//! changed something did, and differed from all others. In the **high** one none did, and all that
//! could be the same were.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::FixedState};
use serde::{Deserialize, Serialize};

use super::{
    bodies::digest,
    read::Timestamp,
    request::{Facts, Outcome, Request},
};
use crate::{
    api::{
        resource::Resource,
        route::{Route, Verb},
    },
    engine::QUIET_STRETCH,
};

pub const LOW: usize = 0;
pub const HIGH: usize = 1;

/// For an object's version, all but its status, and its status: the request that last changed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Marks {
    pub version: u32,
    pub main: u32,
    pub status: u32,
}

/// One history's view of one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Passage {
    pub before: Marks,
    pub after: Marks,
    /// Equal for requests whose bodies are.
    pub body: u32,
    /// The log lacks its body, and this history takes that to be like no other.
    pub is_unique: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    NoOp,
    Real,
    Unknown,
}

#[derive(Default)]
struct Object {
    marks: [Marks; 2],
    /// The last that any record has shown. 0 is none.
    version: u64,
    digests: Option<[u32; 2]>,
    since: Since,
}

/// The writes without a reply's body that have come since `version` was shown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Since {
    #[default]
    None,
    /// One update that named it.
    Update,
    Others,
}

struct Lease {
    holder: (u32, u32),
    /// The last renewal, and the last that a stretch would have let through.
    marks: [u32; 2],
    stretched: Timestamp,
}

#[derive(Default)]
pub struct History {
    /// Numbers the requests. Only equality matters, so it may wrap.
    count: u32,
    objects: HashMap<u64, Object>,
    leases: HashMap<u64, Lease>,
    /// By resource and namespace, and for all namespaces: the last change in each history.
    collections: HashMap<u64, [u32; 2]>,
    /// The last delete of a whole collection, by resource.
    sweeps: HashMap<u64, u32>,
}

impl Marks {
    fn change(&mut self, [main, status]: [bool; 2], at: u32) {
        self.version = at;
        self.main = if main { at } else { self.main };
        self.status = if status { at } else { self.status };
    }
}

impl History {
    /// Requests come in the order of their time. The effect is of use only for a write.
    pub fn take(&mut self, request: &Request<'_>, route: &Route<'_>) -> (Effect, [Passage; 2]) {
        self.count = self.count.wrapping_add(1);
        let (facts, name) = (&request.facts, request.object(route));
        let key = hash((route.resource, route.namespace, name));
        match route.verb {
            Verb::List => (Effect::NoOp, self.list(route)),
            _ if route.resource == Resource::LEASES => {
                (Effect::Real, [self.lease(key, facts, route); 2])
            }
            _ if !route.is_resource() || route.resource.is_always_forwarded() => {
                (Effect::Real, Default::default())
            }
            _ => {
                let (effect, mut passages) = self.object(key, facts, route, name.is_empty());
                self.note_changes(&mut passages, route);
                (effect, passages)
            }
        }
    }

    fn object(
        &mut self,
        key: u64,
        facts: &Facts,
        route: &Route<'_>,
        is_nameless: bool,
    ) -> (Effect, [Passage; 2]) {
        let at = self.count;
        let is_stored = route.verb.is_write()
            && !route.query.is_dry_run()
            && !route.is_stream()
            && route.subresource != "token";
        let may_change = is_stored && matches!(facts.outcome, Outcome::Success | Outcome::Unknown);
        let is_tracked = !is_nameless && (may_change || facts.shown.is_some());
        let mut untracked = Object::default();
        let object = match is_tracked {
            true => self.objects.entry(key).or_default(),
            false => self.objects.get_mut(&key).unwrap_or(&mut untracked),
        };
        let (effect, mut passages) = match may_change {
            true => object.write(facts, route, at),
            false => object.look(facts, at),
        };
        // A bodyless update is known to be the same as the last only if that named the same version.
        let is_same = matches!(route.verb, Verb::Get | Verb::Delete)
            || effect == Effect::NoOp && facts.sent_version.is_some();
        let alike = digest(facts.sent_version);
        for passage in &mut passages {
            passage.body = facts.body.map_or(alike, |it| it.digest);
        }
        passages[LOW].is_unique = facts.body.is_none() && !is_same;
        if may_change && route.verb == Verb::Delete {
            self.objects.remove(&key);
        }
        (effect, passages)
    }

    fn note_changes(&mut self, passages: &mut [Passage; 2], route: &Route<'_>) {
        let at = self.count;
        let changed = passages.map(|it| it.after.version == at);
        for namespace in [route.namespace, ""]
            .into_iter()
            .filter(|_| changed != [false; 2])
        {
            let marks = self
                .collections
                .entry(hash((route.resource, namespace)))
                .or_default();
            *marks = [LOW, HIGH].map(|it| if changed[it] { at } else { marks[it] });
        }
        if route.verb == Verb::DeleteCollection && changed[LOW] {
            self.sweeps.insert(hash(route.resource), at);
        }
        if !self.sweeps.is_empty() {
            let sweep = self.sweeps.get(&hash(route.resource)).copied().unwrap_or(0);
            passages[LOW].before.main ^= sweep;
            passages[LOW].after.main ^= sweep;
        }
    }

    /// The log does not show whether a changed object was among those selected.
    fn list(&self, route: &Route<'_>) -> [Passage; 2] {
        let key = hash((route.resource, route.namespace));
        let mut changes = self.collections.get(&key).copied().unwrap_or_default();
        if route.query.0.contains("Selector=") {
            changes[HIGH] = 0;
        }
        changes.map(|version| {
            still(Marks {
                version,
                ..Marks::default()
            })
        })
    }

    /// A standby shares its leader's account, and so its sidecar: it would see only what that forwards.
    fn lease(&mut self, key: u64, facts: &Facts, route: &Route<'_>) -> Passage {
        let (at, writer, time) = (
            self.count,
            (facts.account, facts.process),
            facts.received.unwrap_or(Timestamp(0)),
        );
        let seen = |lease: Option<&Lease>| Marks {
            version: lease.map_or(0, |it| it.marks[usize::from(it.holder.0 == facts.account)]),
            ..Marks::default()
        };
        let before = seen(self.leases.get(&key));
        if !route.verb.is_write() || facts.outcome != Outcome::Success {
            return still(before);
        }
        let is_covered =
            |it: &&mut Lease| it.holder == writer && time.since(it.stretched) < QUIET_STRETCH;
        match self.leases.get_mut(&key).filter(is_covered) {
            Some(lease) => lease.marks[0] = at,
            None => {
                let (holder, marks, stretched) = (writer, [at; 2], time);
                self.leases.insert(
                    key,
                    Lease {
                        holder,
                        marks,
                        stretched,
                    },
                );
            }
        }
        let after = seen(self.leases.get(&key));
        Passage {
            before,
            after,
            ..Passage::default()
        }
    }
}

impl Object {
    /// For a request that changes nothing.
    fn look(&mut self, facts: &Facts, at: u32) -> (Effect, [Passage; 2]) {
        if let Some(shown) = facts.shown {
            self.find_at(shown.version, false, at);
        }
        (Effect::NoOp, self.marks.map(still))
    }

    /// Takes in that it was at `version` just before this request.
    fn find_at(&mut self, version: u64, is_status: bool, at: u32) {
        if self.version != version && self.version != 0 {
            // What a write has been charged with already needs no other writer.
            if self.since == Since::None {
                self.marks[LOW].change([true; 2], !at);
            }
            self.marks[HIGH].change([!is_status, true], !at);
            self.digests = None;
        }
        (self.version, self.since) = (version, Since::None);
    }

    fn write(&mut self, facts: &Facts, route: &Route<'_>, at: u32) -> (Effect, [Passage; 2]) {
        let is_status = route.subresource == "status";
        let (known, since) = (self.version, self.since);
        if let Some(sent) = facts
            .sent_version
            .filter(|_| facts.outcome == Outcome::Success)
        {
            self.find_at(sent, is_status, at);
        }
        let is_edit = matches!(route.verb, Verb::Update | Verb::Patch) && facts.code != 201;
        let is_whole = matches!(route.subresource, "" | "status");
        let shown = facts
            .shown
            .map(|it| (it.version, it.digests.filter(|_| is_whole)));
        let differing = self.digests.zip(shown.and_then(|it| it.1));
        let mut differing = differing.map(|(old, new)| [old[0] != new[0], old[1] != new[1]]);
        // A write to the main resource leaves the status alone, so that was someone else's.
        if is_edit
            && !is_status
            && differing == Some([false, true])
            && facts.body.is_some_and(|it| !it.sets_status)
            && route.verb == Verb::Patch
        {
            self.marks
                .iter_mut()
                .for_each(|it| it.change([false, true], !at));
            (self.version, differing) = (shown.map_or(0, |it| it.0), Some([false; 2]));
        }
        let before = self.marks;
        let parts = differing.unwrap_or([!is_status, is_status]);
        let (effect, changes) = match shown {
            _ if !is_edit && route.verb == Verb::DeleteCollection => {
                (Effect::Unknown, [true, false])
            }
            _ if !is_edit => (Effect::Real, [true; 2]),
            Some((version, _)) if version == self.version => (Effect::NoOp, [false; 2]),
            // It has raised the version and no more.
            Some(_) if differing == Some([false; 2]) => (Effect::NoOp, [true; 2]),
            Some(_) if self.version == 0 => (Effect::Unknown, [true; 2]),
            Some(_) if self.since == Since::None => (Effect::Real, [true; 2]),
            Some(_) => (Effect::Unknown, [true, false]),
            // An update shows what the one before it did. Each takes that one's effect for its own,
            // so a run of them has the right counts.
            None => match facts.sent_version {
                Some(sent) if since == Since::Update && sent == known => (Effect::NoOp, [false; 2]),
                Some(_) if since == Since::Update => (Effect::Real, [true, false]),
                _ => (Effect::Unknown, [true, false]),
            },
        };
        for bound in [LOW, HIGH].into_iter().filter(|it| changes[*it]) {
            self.marks[bound].change(parts, at);
        }
        match shown {
            Some(shown) => ((self.version, self.digests), self.since) = (shown, Since::None),
            None if facts.sent_version.is_some() => self.since = Since::Update,
            None => self.since = Since::Others,
        }
        let passage = |it: usize| Passage {
            before: before[it],
            after: self.marks[it],
            ..Passage::default()
        };
        (effect, [LOW, HIGH].map(passage))
    }
}

fn still(marks: Marks) -> Passage {
    Passage {
        before: marks,
        after: marks,
        ..Passage::default()
    }
}

pub fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}
