//! The model apiserver: a few objects, and writes with the quirks of real ones.

use crate::api::Version;

pub const NAMES: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub uid: u64,
    pub spec: u8,
    pub items: u8,
    pub is_defaulted: bool,
    pub is_labelled: bool,
    pub is_deleting: bool,
    pub status: u8,
}

/// An object at one version. `None` is its absence.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub version: Version,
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
    Put(u8, Version),
    SetStatus(u8),
    DryRun(u8),
    Create,
    Delete,
    DeleteAll,
    Get,
    // The rest come only from other writers.
    Trim,
    Relabel,
    BeginDeletion,
}

impl Op {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::DryRun(_))
    }

    /// The status code, and the state that the reply shows.
    pub fn effect(self, stored: Stored, new_uid: u64) -> (u16, Option<State>) {
        let Some(old) = stored.state else {
            let new = |spec| State {
                uid: new_uid,
                spec,
                is_labelled: true,
                ..State::default()
            };
            return match self {
                Self::Apply(spec) | Self::Bump(spec) | Self::Settle(spec) | Self::DryRun(spec) => {
                    (201, Some(new(spec)))
                }
                Self::Create => (201, Some(new(0))),
                Self::DeleteAll => (200, None),
                _ => (404, None),
            };
        };
        let new = match self {
            Self::Create => return (409, Some(old)),
            Self::Put(_, version) if version != stored.version => return (409, Some(old)),
            Self::Delete | Self::DeleteAll => return (200, None),
            Self::Apply(spec) | Self::Bump(spec) | Self::DryRun(spec) | Self::Put(spec, _) => {
                State { spec, ..old }
            }
            Self::Settle(spec) => State {
                spec,
                is_defaulted: spec == old.spec,
                ..old
            },
            Self::Append => State {
                items: old.items.wrapping_add(1),
                ..old
            },
            Self::Trim => State {
                items: old.items.wrapping_sub(1),
                ..old
            },
            Self::SetStatus(status) => State { status, ..old },
            Self::Relabel => State {
                is_labelled: !old.is_labelled,
                ..old
            },
            Self::BeginDeletion => State {
                is_deleting: true,
                ..old
            },
            Self::Get => old,
        };
        (200, Some(new))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub name: usize,
    pub before: Option<State>,
    pub after: Stored,
}

#[derive(Default)]
pub struct Server {
    /// Change `n` has the version `n + 1`.
    pub log: Vec<Change>,
}

impl Server {
    pub fn version(&self) -> Version {
        self.log.len() as Version
    }

    /// The object's versions up to `version`, the newest first.
    pub fn history(&self, name: usize, version: Version) -> impl Iterator<Item = Stored> {
        let changes = self.log[..version as usize]
            .iter()
            .rev()
            .filter(move |change| change.name == name);
        changes.map(|change| change.after).chain([Stored {
            version: 0,
            state: None,
        }])
    }

    pub fn at(&self, name: usize, version: Version) -> Stored {
        self.history(name, version).next().unwrap()
    }

    /// The status code, and what the reply shows.
    pub fn execute(&mut self, name: usize, op: Op) -> (u16, Stored) {
        if op == Op::DeleteAll {
            (0..NAMES).for_each(|name| _ = self.execute(name, Op::Delete));
        }
        let (mut stored, next) = (self.at(name, self.version()), self.version() + 1);
        let (code, state) = op.effect(stored, next);
        if op.is_write() && (state != stored.state || matches!(op, Op::Bump(_))) {
            stored.version = next;
            self.log.push(Change {
                name,
                before: stored.state,
                after: Stored { state, ..stored },
            });
        }
        (code, Stored { state, ..stored })
    }
}
