//! The held events of one watch, and why none is lost.
//!
//! Other objects' events **overtake** a held one, which is then sent **late**. A client resumes from
//! the version of the last event that it got, so both break the order that it relies on:
//!
//! ```text
//! from the apiserver    a:5  b:6  b:7
//! to the client              b:6  b:7  a:5
//! ```
//!
//! A client that resumes from 6 or 7 would never get `a:5`. One that resumes from 5 would be sent
//! back to `b:6`. So the queue outlives its watch, and the next watch takes it over ([`Queue::resume`]).
//!
//! Invariants:
//!
//! - One object's events leave in their order. One is dropped only for a later one of that object.
//! - Each object's last event up to `sent_up_to` is held, or was sent in order, or was sent late. Of
//!   a late one there is a copy, unless its version is at most `forgotten_up_to`.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Instant,
};

use foldhash::HashMap;

use crate::{api::ResourceVersion, engine::types::ObjectKey};

const MAX_LATE_EVENTS: usize = 4096;
/// What the tables and the allocator add to an event.
const OVERHEAD: usize = 256;

/// An event of one object.
#[derive(Clone)]
pub struct ObjectEvent {
    pub object: ObjectKey,
    pub version: ResourceVersion,
    pub is_echo: bool,
    pub bytes: Box<[u8]>,
}

impl ObjectEvent {
    fn weight(&self) -> usize {
        OVERHEAD + self.object.as_str().len() + self.bytes.len()
    }
}

struct Held {
    /// The last echo and the last other event, in their order. With only the last of a fight, the
    /// operator would see no change from the state that it had before, and might not reconcile.
    events: Vec<ObjectEvent>,
    due: Instant,
}

/// An event that was sent late.
struct Late {
    version: ResourceVersion,
    /// `sent_up_to` at that time. A client that has this event has all that was sent up to there.
    after: ResourceVersion,
}

/// Methods append what is to be sent to `out`.
#[derive(Default)]
pub struct Queue {
    held: HashMap<ObjectKey, Held>,
    /// The same objects, the first that is due first.
    by_due_time: BTreeSet<(Instant, ObjectKey)>,
    /// In the order in which they were sent.
    late: VecDeque<Late>,
    /// Of each object whose last event was sent late, that event.
    late_copies: HashMap<ObjectKey, ObjectEvent>,
    /// The highest version sent to the client, and the highest received from the apiserver.
    /// Neither is kept while [`Self::is_idle`].
    sent_up_to: Option<ResourceVersion>,
    seen_up_to: Option<ResourceVersion>,
    /// A client that resumes from this version or an earlier one may lack an event that is gone.
    forgotten_up_to: Option<ResourceVersion>,
    bytes: usize,
    /// Whether an event has ever overtaken another.
    pub has_reordered: bool,
    /// Nothing overtakes: an event that leaves takes all held ones along.
    pub keeps_order: bool,
    /// How many events were dropped for a later one.
    pub replaced: u64,
}

impl Queue {
    /// Whether the queue need not hear of the events that pass.
    pub fn is_idle(&self) -> bool {
        self.held.is_empty() && self.late.is_empty() && self.forgotten_up_to.is_none()
    }

    pub fn holds(&self, object: &ObjectKey) -> bool {
        self.held.contains_key(object)
    }

    /// When to call [`Self::take_due`].
    pub fn next_due(&self) -> Option<Instant> {
        self.by_due_time.first().map(|(due, _)| *due)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes + self.late.capacity() * size_of::<Late>()
    }

    /// Holds a MODIFIED event until `due`, or until the object's earlier events are due.
    pub fn hold(&mut self, event: ObjectEvent, due: Instant) {
        self.seen_up_to = self.seen_up_to.max(Some(event.version));
        self.drop_late_copy(&event.object);
        let mut held = self.take_held(&event.object).unwrap_or(Held {
            events: Vec::new(),
            due,
        });
        let before = held.events.len();
        held.events
            .retain(|earlier| earlier.is_echo != event.is_echo);
        self.replaced += (before - held.events.len()) as u64;
        held.due = held.due.min(due);
        let object = event.object.clone();
        held.events.push(event);
        self.put_held(object, held);
    }

    /// Drops the object's held events, since a later MODIFIED event is about to pass.
    pub fn drop_held(&mut self, object: &ObjectKey) {
        if let Some(held) = self.take_held(object) {
            self.replaced += held.events.len() as u64;
        }
    }

    /// Sends an event at once, after those of its own object.
    pub fn pass(
        &mut self,
        object: &ObjectKey,
        version: ResourceVersion,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) {
        if self.keeps_order {
            self.flush(out);
        } else if let Some(held) = self.take_held(object) {
            self.send(held.events, out);
        }
        self.drop_late_copy(object);
        self.note_passed(version);
        out.extend_from_slice(bytes);
    }

    /// Sends a bookmark, unless that would leave it unclear what a client with its version has had.
    pub fn pass_bookmark(&mut self, version: ResourceVersion, bytes: &[u8], out: &mut Vec<u8>) {
        if !self.held.is_empty() && (self.keeps_order || Some(version) <= self.seen_up_to) {
            return;
        }
        self.note_passed(version);
        out.extend_from_slice(bytes);
    }

    fn note_passed(&mut self, version: ResourceVersion) {
        self.has_reordered |= !self.held.is_empty();
        self.sent_up_to = self.sent_up_to.max(Some(version));
        self.seen_up_to = self.seen_up_to.max(Some(version));
    }

    /// Makes the object's held events due now. Returns whether it has any.
    pub fn make_due(&mut self, object: &ObjectKey, now: Instant) -> bool {
        let Some(held) = self.take_held(object) else {
            return false;
        };
        self.put_held(object.clone(), Held { due: now, ..held });
        true
    }

    /// Sends the events that are due, and returns their objects.
    pub fn take_due(&mut self, now: Instant, out: &mut Vec<u8>) -> Vec<ObjectKey> {
        if self.next_due().is_none_or(|due| due > now) {
            return Vec::new();
        }
        let due_by = if self.keeps_order { None } else { Some(now) };
        self.send_held(due_by, out)
    }

    /// Sends all held events.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        self.send_held(None, out);
    }

    /// Sends those that are due by that time, or all.
    fn send_held(&mut self, due_by: Option<Instant>, out: &mut Vec<u8>) -> Vec<ObjectKey> {
        let due = self
            .by_due_time
            .iter()
            .take_while(|(due, _)| due_by.is_none_or(|by| *due <= by));
        let objects: Vec<_> = due.map(|(_, object)| object.clone()).collect();
        let mut events = Vec::new();
        for object in &objects {
            if let Some(held) = self.take_held(object) {
                events.extend(held.events);
            }
        }
        events.sort_by_key(|event| event.version);
        self.send(events, out);
        objects
    }

    fn send(&mut self, events: Vec<ObjectEvent>, out: &mut Vec<u8>) {
        for event in events {
            out.extend_from_slice(&event.bytes);
            self.drop_late_copy(&event.object);
            let version = event.version;
            match self.sent_up_to {
                Some(after) if after > version => {
                    self.late.push_back(Late { version, after });
                    self.bytes += event.weight();
                    self.late_copies.insert(event.object.clone(), event);
                }
                _ => self.note_passed(version),
            }
        }
        while self.late.len() > MAX_LATE_EVENTS {
            let oldest = self.late.pop_front().map(|late| late.after);
            self.forgotten_up_to = self.forgotten_up_to.max(oldest);
        }
    }

    /// Frees the copies of the late events. A client that lacks one will have to list again.
    pub fn forget_late_events(&mut self) {
        self.forgotten_up_to = self
            .forgotten_up_to
            .max(self.late.back().map(|late| late.after));
        for (_, copy) in std::mem::take(&mut self.late_copies) {
            self.bytes -= copy.weight();
        }
        self.late = VecDeque::new();
    }

    /// Whether a client that names `version` may have read this queue's watch. If not, it has listed since.
    pub fn reaches(&self, version: ResourceVersion) -> bool {
        self.has_reordered && Some(version) <= self.seen_up_to
    }

    /// Whether the apiserver alone would give a client that names `version` the wrong events.
    pub fn is_out_of_order_at(&self, version: ResourceVersion) -> bool {
        let is_overtaken =
            |event: &ObjectEvent| event.version <= version && Some(version) <= self.sent_up_to;
        Some(version) <= self.forgotten_up_to
            || self
                .late
                .iter()
                .any(|late| (late.version..=late.after).contains(&version))
            || self
                .held
                .values()
                .flat_map(|held| &held.events)
                .any(is_overtaken)
    }

    /// Prepares for the watch of a client whose last event had the version `named`. Returns the
    /// version from which the apiserver has to go on, or `None` if the client has to list again.
    ///
    /// The watch may yet fail, so a second call with the same version gives the same.
    pub fn resume(&mut self, named: ResourceVersion, now: Instant) -> Option<ResourceVersion> {
        let named_late = self.late.iter().position(|late| late.version == named);
        let position = named_late.map_or(named, |at| self.late[at].after);
        if Some(position) <= self.forgotten_up_to {
            return None;
        }
        let missed_from = match named_late {
            Some(at) => at + 1,
            None => self.late.partition_point(|late| late.after < position),
        };
        let missed: BTreeSet<_> = self
            .late
            .drain(missed_from..)
            .map(|late| late.version)
            .collect();
        let named_late = named_late.and_then(|at| self.late.remove(at));
        self.late = named_late.into_iter().collect();

        let mut owed = Vec::new();
        for (_, copy) in std::mem::take(&mut self.late_copies) {
            if missed.contains(&copy.version) {
                owed.push(Held {
                    events: vec![copy],
                    due: now,
                });
            }
        }
        owed.extend(std::mem::take(&mut self.held).into_values());
        self.by_due_time.clear();
        self.bytes = 0;
        for held in owed {
            // The apiserver sends the later ones again. Of the others only the last is safe to send,
            // since the client may have listed.
            let last = held
                .events
                .into_iter()
                .rfind(|event| event.version <= position);
            // A list can have given it the very version of a held event. Sent late, that would
            // make its next resume ambiguous.
            if let Some(event) = last
                && event.version != named
            {
                let object = event.object.clone();
                self.put_held(
                    object,
                    Held {
                        events: vec![event],
                        due: held.due,
                    },
                );
            }
        }
        self.sent_up_to = Some(position);
        self.seen_up_to = Some(position);
        self.forgotten_up_to = None;
        Some(position)
    }

    fn take_held(&mut self, object: &ObjectKey) -> Option<Held> {
        let (object, held) = self.held.remove_entry(object)?;
        self.by_due_time.remove(&(held.due, object));
        self.bytes -= held.events.iter().map(ObjectEvent::weight).sum::<usize>();
        Some(held)
    }

    fn put_held(&mut self, object: ObjectKey, held: Held) {
        self.bytes += held.events.iter().map(ObjectEvent::weight).sum::<usize>();
        self.by_due_time.insert((held.due, object.clone()));
        self.held.insert(object, held);
    }

    fn drop_late_copy(&mut self, object: &ObjectKey) {
        if let Some(copy) = self.late_copies.remove(object) {
            self.bytes -= copy.weight();
        }
    }
}
