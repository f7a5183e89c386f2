//! Why a repeated write changed its object, for the report. No answer depends on this.

use std::cmp::Reverse;

use crate::{
    api::{
        ResourceVersion,
        object::{Difference, Form, Manager, Object},
    },
    engine::rules::{
        proof::Span,
        prove::StateBefore,
        request::{Access, Subject},
        tolerance::Tolerance,
        view::Source,
    },
};

const REMEMBERED_WRITERS: usize = 5;
/// A status that is written this soon after a change may only be a reaction to it.
const REACTION_SECONDS: u64 = 30;

/// Why a request that was sent before has changed its object again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing else had touched the object since the last time.
    Rewritten,
    /// Another write came between. These field managers' entries have changed, the likeliest first.
    Undone(Vec<String>),
}

/// The writers that can have undone a write to the status or to the rest, the likeliest first.
pub fn suspects(writers: &[Manager], is_status: bool) -> Vec<&Manager> {
    let is_suspect = |writer: &&Manager| writer.is_for_status == is_status || writer.owns_metadata;
    let mut suspects: Vec<_> = writers.iter().filter(is_suspect).collect();
    suspects.sort_by_key(|writer| {
        if writer.is_for_status == is_status {
            Reverse(writer.written_at)
        } else {
            Reverse(writer.written_at.saturating_sub(REACTION_SECONDS))
        }
    });
    suspects
}

/// What is kept of each object for blame and for observe mode.
#[derive(Default)]
pub struct Diagnosis {
    /// The field managers whose entries the changes from outside have touched since the last blame.
    writers: Box<[Manager]>,
    /// The digests of all entries in the newest version. `None` until an object has shown them.
    entries: Option<Box<[u32]>>,
    /// The last two versions that the own watch delivered, the earlier first.
    delivered: [Option<ResourceVersion>; 2],
    /// The versions before and after a write that the watch has not reached.
    unchecked_write: Option<(ResourceVersion, ResourceVersion)>,
    /// The last write that the watch has reached came straight after the version that was known.
    /// Any other may have undone a change that the watch had yet to deliver.
    had_nothing_between: bool,
    /// The highest version that was really compared with an earlier one, and how it differed.
    pub(super) last_compared: Option<(ResourceVersion, Difference)>,
    /// In observe mode: an answer that was right only if this span is confirmed in this form.
    pub awaited: Option<Box<(Form, Span)>>,
}

impl Diagnosis {
    /// Takes in a version. `object` has its content if that is known, and `is_newer` says that it is
    /// the highest version so far.
    pub fn saw(
        &mut self,
        version: ResourceVersion,
        object: Option<&Object<'_>>,
        is_newer: bool,
        difference: Option<Difference>,
        source: Source,
    ) {
        if let Some(object) = object
            && (is_newer || self.entries.is_none())
        {
            let is_from_outside =
                source != Source::Forward && difference != Some(Difference::Version);
            self.note_writers(object.managers(), is_from_outside);
        }
        if let Some(difference) = difference {
            self.last_compared = self.last_compared.max(Some((version, difference)));
        }
        if source == Source::OwnWatch {
            self.delivered = [self.delivered[1], Some(version)];
            self.check_last_write();
        }
    }

    /// An entry that has stood still is no evidence, however recent. It may only be the creator's.
    fn note_writers(&mut self, mut managers: Vec<Manager>, is_from_outside: bool) {
        let digests = managers.iter().map(|manager| manager.digest).collect();
        let earlier = self.entries.replace(digests);
        if is_from_outside && let Some(earlier) = earlier {
            managers.retain(|manager| !earlier.contains(&manager.digest));
            for writer in std::mem::take(&mut self.writers) {
                if managers.iter().all(|manager| manager.name != writer.name) {
                    managers.push(writer);
                }
            }
            managers.truncate(REMEMBERED_WRITERS);
            self.writers = managers.into();
        }
    }

    /// Why a write has changed its object. `None` if that can't be told. The request's last reply
    /// had the version `last`, and this one has `after`.
    pub fn blame(
        &mut self,
        subject: &Subject,
        state_before: &StateBefore,
        form: Form,
        last: ResourceVersion,
        after: ResourceVersion,
        tolerance: &mut Tolerance,
    ) -> Option<Change> {
        let before = state_before.version?;
        if subject.access != Access::Write || before == after {
            return None;
        }
        let was_changed_since_last = match state_before.last_changes(form) {
            // The tolerance takes a parse, and matters only if just the status has changed.
            Some(changes) => {
                changes.exceed(Difference::Status, last)
                    || changes.exceed(Difference::Version, last)
                        && tolerance.get() < Difference::Status
            }
            None => before > last,
        };
        if was_changed_since_last {
            let writers = std::mem::take(&mut self.writers);
            let writers = suspects(&writers, subject.is_status).into_iter();
            let names = writers.map(|writer| writer.name.clone()).collect();
            return Some(Change::Undone(names));
        }
        if !state_before.watch_had_no_gap {
            return None;
        }
        self.unchecked_write.get_or_insert((before, after));
        self.check_last_write();
        self.had_nothing_between.then_some(Change::Rewritten)
    }

    fn check_last_write(&mut self) {
        let [previous, last] = self.delivered;
        if let Some((before, after)) = self.unchecked_write
            && Some(after) <= last
        {
            self.unchecked_write = None;
            self.had_nothing_between = last == Some(after) && previous <= Some(before);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let bytes = |writer: &Manager| 2 * size_of::<Manager>() + writer.name.len();
        let entries = self.entries.as_deref().unwrap_or_default();
        self.writers.iter().map(bytes).sum::<usize>() + size_of_val(entries)
    }
}
