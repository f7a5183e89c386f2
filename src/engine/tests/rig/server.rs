//! The model apiserver: objects of one kind, and writes with the quirks of real ones.

use std::collections::BTreeMap;

/// Counts all changes, and unlike a version never goes back.
pub type Moment = usize;
pub type Version = u64;

/// Each history of etcd has versions of its own, so that no two states share one by chance.
pub const HISTORIES: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub uid: u64,
    pub spec: u8,
    pub items: u8,
    pub is_defaulted: bool,
    /// Every other generation of the CRD prunes it from writes.
    pub has_extra: bool,
    pub is_labelled: bool,
    pub is_deleting: bool,
    pub status: u8,
    /// A field of the status that only v2 shows.
    pub phase: u8,
}

/// An object at one version. `None` is its absence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    pub version: Version,
    pub since: Moment,
    pub state: Option<State>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Apply(u8),
    /// An apply that raises the version even when it changes nothing.
    Bump(u8),
    /// An apply that changes the object once more on its second try.
    Settle(u8),
    /// Never a no-op, though another writer may restore the state that it started from.
    Append,
    SetExtra,
    /// An apply with a reference, in whose place a webhook puts today's password.
    Refer,
    Put(u8, Version),
    SetStatus(u8),
    SetPhase(u8),
    DryRun(u8),
    Create,
    /// A create that leaves the name to the apiserver.
    Generate,
    Delete,
    /// Of the object's namespace.
    DeleteAll,
    Get,
    // The rest come only from other writers.
    Trim,
    Relabel,
    BeginDeletion,
}

/// Objects 2 and 3 each have a namespace of their own.
pub fn namespace(name: usize) -> usize {
    if matches!(name, 2 | 3) { name } else { 0 }
}

impl Op {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::DryRun(_))
    }

    /// Whether it writes an existing object back, as one under an old encryption key needs.
    pub fn is_update(self) -> bool {
        let is_other = matches!(
            self,
            Self::Create | Self::Generate | Self::Delete | Self::DeleteAll
        );
        self.is_write() && !is_other
    }

    /// As admission leaves it.
    pub fn with_password(self, password: u8) -> Self {
        match self {
            Self::Refer => Self::Apply(password),
            other => other,
        }
    }

    /// The status code, and the state that the reply shows.
    pub fn effect(self, stored: Stored, generation: u64, new_uid: u64) -> (u16, Option<State>) {
        let Some(mut new) = stored.state else {
            let new = |spec| {
                Some(State {
                    uid: new_uid,
                    spec,
                    is_labelled: true,
                    ..State::default()
                })
            };
            return match self {
                Self::Apply(spec) | Self::Bump(spec) | Self::Settle(spec) | Self::DryRun(spec) => {
                    (201, new(spec))
                }
                Self::Create | Self::Generate => (201, new(0)),
                Self::DeleteAll => (200, None),
                _ => (404, None),
            };
        };
        match self {
            Self::Create | Self::Generate => return (409, stored.state),
            Self::Put(_, version) if version != stored.version => return (409, stored.state),
            Self::Delete | Self::DeleteAll => return (200, None),
            Self::Apply(spec) | Self::Bump(spec) | Self::DryRun(spec) | Self::Put(spec, _) => {
                new.spec = spec
            }
            Self::Settle(spec) => (new.is_defaulted, new.spec) = (spec == new.spec, spec),
            Self::Append => new.items = new.items.wrapping_add(1),
            Self::Trim => new.items = new.items.wrapping_sub(1),
            Self::SetExtra => new.has_extra = generation.is_multiple_of(2),
            Self::SetStatus(status) => new.status = status,
            Self::SetPhase(phase) => new.phase = phase,
            Self::Relabel => new.is_labelled = !new.is_labelled,
            Self::BeginDeletion => new.is_deleting = true,
            Self::Get => {}
            Self::Refer => unreachable!("admission has replaced it"),
        }
        (200, Some(new))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub name: usize,
    pub before: Option<State>,
    pub after: Stored,
}

pub struct Server {
    /// The history that etcd holds now.
    pub log: Vec<Change>,
    /// Every state that each object has had, in any history.
    objects: BTreeMap<usize, Vec<Stored>>,
    pub version: Version,
    pub moment: Moment,
    /// That of the CRD, as it is in force.
    pub generation: u64,
    /// The objects that are stored under an old encryption key, and the first new one that each missed.
    pub stale: BTreeMap<usize, usize>,
}

impl Server {
    pub fn new() -> Self {
        let (log, objects) = Default::default();
        Self {
            log,
            objects,
            version: HISTORIES,
            moment: 0,
            generation: 1,
            stale: BTreeMap::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = usize> {
        self.objects.keys().copied()
    }

    /// The newest first.
    pub fn states(&self, name: usize) -> impl Iterator<Item = Stored> {
        let states = self.objects.get(&name).into_iter().flatten();
        states.rev().copied().chain([Stored::default()])
    }

    pub fn at(&self, name: usize, moment: Moment) -> Stored {
        self.states(name)
            .find(|stored| stored.since <= moment)
            .unwrap()
    }

    pub fn get(&self, name: usize) -> Stored {
        self.at(name, self.moment)
    }

    pub fn changes_after(&self, version: Version) -> &[Change] {
        &self.log[self
            .log
            .partition_point(|change| change.after.version <= version)..]
    }

    /// A write to another kind, which this one's watches never hear of.
    pub fn skip_version(&mut self) {
        self.version += HISTORIES;
    }

    /// The status code, and what the reply shows.
    pub fn execute(&mut self, name: usize, op: Op) -> (u16, Stored) {
        if op == Op::DeleteAll {
            let neighbours: Vec<_> = self
                .names()
                .filter(|other| namespace(*other) == namespace(name))
                .collect();
            neighbours
                .into_iter()
                .for_each(|name| _ = self.execute(name, Op::Delete));
        }
        let old = self.get(name);
        let (code, state) = op.effect(old, self.generation, self.moment as u64);
        let is_rewrite = code == 200 && op.is_update() && self.stale.contains_key(&name);
        if !op.is_write() || state == old.state && !matches!(op, Op::Bump(_)) && !is_rewrite {
            return (code, Stored { state, ..old });
        }
        self.skip_version();
        let after = self.store(
            name,
            Stored {
                version: self.version,
                since: 0,
                state,
            },
        );
        self.log.push(Change {
            name,
            before: old.state,
            after,
        });
        (code, after)
    }

    /// Takes etcd back by some changes.
    pub fn restore(&mut self, changes: usize) {
        self.log.truncate(self.log.len().saturating_sub(changes));
        let kept = self.log.last().map_or(0, |change| change.after.version);
        self.version = (kept / HISTORIES + 1) * HISTORIES + (self.version + 1) % HISTORIES;
        for name in self.names().collect::<Vec<_>>() {
            let last = self.log.iter().rfind(|change| change.name == name);
            self.store(name, last.map_or(Stored::default(), |change| change.after));
        }
    }

    fn store(&mut self, name: usize, stored: Stored) -> Stored {
        self.moment += 1;
        self.stale.remove(&name);
        let stored = Stored {
            since: self.moment,
            ..stored
        };
        self.objects.entry(name).or_default().push(stored);
        stored
    }
}
