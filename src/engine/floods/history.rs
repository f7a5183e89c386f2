//! One object as one watch has shown it: what each event changed, and whose change that was.

use std::{collections::VecDeque, hash::BuildHasher, time::Instant};

use foldhash::quality::FixedState;

use super::own_writes::PossibleWrite;
use crate::{
    api::{
        ResourceVersion,
        fields::Fields,
        object::{Manager, writers_since},
    },
    engine::rules::floods::repeat::{FieldChanges, RecentChanges},
};

/// One chunk of a watch can have several events of an object.
const REMEMBERED_EVENTS: usize = 16;
const MAX_NAMED_FIELDS: usize = 5;
const MAX_MANAGERS: usize = 8;

/// What is made of one MODIFIED event.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventClass {
    pub is_echo: bool,
    /// See `rules/floods/repeat.rs`.
    pub is_repeat: bool,
    /// It is more than a controller's note that it has seen the last change.
    pub may_undo: bool,
}

/// An event's object, as far as it is compared.
pub struct Content {
    pub fields: Fields,
    /// The most recent first.
    pub managers: Vec<Manager>,
    /// If only the metadata is shown, the generation is all that tells of a new spec.
    pub is_whole: bool,
}

/// The recent events of one object in one watch.
#[derive(Default)]
pub struct EventHistory {
    classes: VecDeque<(ResourceVersion, EventClass)>,
    last: Option<LastContent>,
    recent_changes: RecentChanges,
    /// Some of the fields that the last repeats have changed.
    pub repeated_fields: Vec<String>,
    /// The last other field manager that has been seen to write.
    pub other_writer: Option<String>,
}

struct LastContent {
    /// The hashes of each field's path and value, sorted. The paths themselves would take too much room.
    fields: Box<[(u32, u32)]>,
    managers: Vec<Manager>,
}

/// How an event's object differs from the last one.
struct Comparison {
    changes: FieldChanges,
    /// The paths of the fields that were set or changed.
    names: Vec<String>,
    /// The field managers that `managedFields` shows to have written in between.
    writers: Vec<String>,
    has_status_subresource: bool,
}

impl EventHistory {
    /// What was made of the event with this version. `None` if it is not among the last few.
    pub fn class_of(&self, version: ResourceVersion) -> Option<EventClass> {
        let (_, class) = self.classes.iter().find(|(own, _)| *own == version)?;
        Some(*class)
    }

    /// The event with this version has turned out to be no echo.
    pub fn disown(&mut self, version: ResourceVersion) {
        for (own, class) in &mut self.classes {
            if *own == version {
                *class = EventClass::default();
            }
        }
    }

    /// Takes in the next event. Without `content`, neither it nor the one after it is a repeat.
    pub fn add(
        &mut self,
        version: ResourceVersion,
        content: Option<Content>,
        possible_write: Option<PossibleWrite>,
        own_managers: &[String],
        now: Instant,
    ) -> EventClass {
        let class = match self.compare(content, own_managers) {
            Some(comparison) => self.classify(comparison, possible_write, own_managers, now),
            None => EventClass {
                is_echo: possible_write.is_some(),
                ..EventClass::default()
            },
        };
        self.classes.truncate(REMEMBERED_EVENTS - 1);
        self.classes.push_front((version, class));
        class
    }

    fn classify(
        &mut self,
        comparison: Comparison,
        possible_write: Option<PossibleWrite>,
        own_managers: &[String],
        now: Instant,
    ) -> EventClass {
        let is_echo =
            possible_write.is_some_and(|write| self.is_echo(&comparison, write, own_managers));
        let is_repeat = if is_echo {
            self.recent_changes.add_echo(&comparison.changes)
        } else {
            self.recent_changes.add_other(&comparison.changes, now)
        };
        let may_undo = !comparison.changes.paths.is_empty() || !comparison.has_status_subresource;
        if is_repeat {
            for name in comparison.names {
                if !self.repeated_fields.contains(&name) {
                    self.repeated_fields.insert(0, name);
                }
            }
            self.repeated_fields.truncate(MAX_NAMED_FIELDS);
        }
        EventClass {
            is_echo,
            is_repeat,
            may_undo,
        }
    }

    /// Even a reply with the event's version does not settle it: a no-op returns someone else's.
    fn is_echo(
        &self,
        comparison: &Comparison,
        write: PossibleWrite,
        own_managers: &[String],
    ) -> bool {
        if !comparison.writers.is_empty() {
            return comparison
                .writers
                .iter()
                .any(|writer| own_managers.contains(writer));
        }
        // `managedFields` has times in whole seconds, so it often shows no writer.
        if comparison.has_status_subresource
            && is_status_write(&comparison.names) == Some(!write.is_status)
        {
            return false;
        }
        write.has_replied
            || !self
                .recent_changes
                .is_known_from_others(&comparison.changes)
    }

    /// Keeps `content`, and compares it with the last.
    fn compare(&mut self, content: Option<Content>, own_managers: &[String]) -> Option<Comparison> {
        let last = self.last.take();
        let Content {
            fields,
            mut managers,
            is_whole,
        } = content?;
        managers.truncate(MAX_MANAGERS);
        let mut hashes = Vec::new();
        let mut changed = Vec::new();
        let mut names = Vec::new();
        for (path, value) in fields {
            if is_whole && follows_other_changes(&path) {
                continue;
            }
            let field = (FixedState::default().hash_one(&path) as u32, value);
            hashes.push(field);
            if last
                .as_ref()
                .is_some_and(|last| last.fields.binary_search(&field).is_err())
            {
                changed.push((field.0, Some(value)));
                names.push(path);
            }
        }
        hashes.sort_unstable();
        let current = self.last.insert(LastContent {
            fields: hashes.into(),
            managers,
        });

        let last = last?;
        for (path, _) in &last.fields {
            if current
                .fields
                .binary_search_by_key(path, |field| field.0)
                .is_err()
            {
                changed.push((*path, None));
            }
        }
        let writers = writers_since(&last.managers, &current.managers);
        if let Some(other) = writers.iter().find(|writer| !own_managers.contains(writer)) {
            self.other_writer = Some(other.clone());
        }
        Some(Comparison {
            changes: FieldChanges {
                paths: changed.iter().map(|(path, _)| *path).collect(),
                digest: FixedState::default().hash_one((&changed, &self.other_writer)),
            },
            has_status_subresource: current.managers.iter().any(|manager| manager.is_for_status),
            names,
            writers,
        })
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        let mut bytes = self.classes.capacity() * size_of::<(ResourceVersion, EventClass)>()
            + self.recent_changes.bytes();
        for name in self.repeated_fields.iter().chain(&self.other_writer) {
            bytes += size_of::<String>() + name.len();
        }
        if let Some(last) = &self.last {
            bytes += size_of_val(&*last.fields);
            for manager in &last.managers {
                bytes += size_of::<Manager>() + manager.name.len();
            }
        }
        bytes
    }
}

/// These count up, so with them no change would ever repeat.
fn follows_other_changes(path: &str) -> bool {
    path == "metadata.generation" || path.ends_with(".observedGeneration")
}

/// Whether a write to `/status` has changed these fields. `None` if that can't be told.
fn is_status_write(changed: &[String]) -> Option<bool> {
    if changed.iter().any(|path| path.starts_with("status.")) {
        return Some(true);
    }
    // Either write can set the metadata.
    let has_other_field = changed.iter().any(|path| !path.starts_with("metadata."));
    has_other_field.then_some(false)
}
