//! Why a repeated write changed its object.

use std::cmp::Reverse;

use crate::{
    api::{
        ResourceVersion,
        object::{Difference, Form, Manager, Object},
    },
    engine::{
        ledger::{proofs::Span, prove::Baseline, view::Source},
        request::{Access, Subject, Tolerance},
    },
};

const REMEMBERED_WRITERS: usize = 5;
/// A status that is written this soon after a change may only be a reaction to it.
const REACTION_SECONDS: u64 = 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing else had touched the object since the last time.
    Rewritten,
    /// Another write came between. These field managers wrote last, the most recent first.
    Undone(Vec<String>),
}

/// The writers that can have undone a write, the likeliest first.
pub fn suspects(writers: &[Manager], is_status: bool) -> Vec<&Manager> {
    let is_suspect = |it: &&Manager| it.is_of_status == is_status || it.owns_metadata;
    let mut suspects: Vec<_> = writers.iter().filter(is_suspect).collect();
    suspects.sort_by_key(|it| match it.is_of_status == is_status {
        true => Reverse(it.written_at),
        false => Reverse(it.written_at.saturating_sub(REACTION_SECONDS)),
    });
    suspects
}

/// What is kept for each object.
#[derive(Default)]
pub struct Diagnosis {
    /// The most recent field managers, as of the last change from outside.
    writers: Box<[Manager]>,
    /// The last two versions that the own watch delivered, the earlier first.
    delivered: [Option<ResourceVersion>; 2],
    /// The versions before and after a write that the watch has not reached.
    unchecked: Option<(ResourceVersion, ResourceVersion)>,
    /// The last write that the watch has reached came straight after the version that was known.
    /// Any other may have undone a change that the watch had yet to deliver.
    was_direct: bool,
    /// The highest version that was really compared with an earlier one, and how it differed.
    pub(super) compared: Option<(ResourceVersion, Difference)>,
    /// In observe mode: an answer that was right only if this span held.
    pub awaited: Option<Box<(Form, Span)>>,
}

impl Diagnosis {
    /// `newer` is the object, if this is its highest version so far.
    pub fn saw(
        &mut self,
        version: ResourceVersion,
        newer: Option<&Object<'_>>,
        difference: Option<Difference>,
        source: Source,
    ) {
        if let Some(object) =
            newer.filter(|_| source != Source::Forward && difference != Some(Difference::Version))
        {
            self.writers = object
                .managers()
                .into_iter()
                .take(REMEMBERED_WRITERS)
                .collect();
        }
        self.compared = self
            .compared
            .max(difference.map(|difference| (version, difference)));
        if source == Source::OwnWatch {
            self.delivered = [self.delivered[1], Some(version)];
            self.check_last_write();
        }
    }

    /// `last` and `after` are the versions in the request's last reply and in this one.
    pub fn blame(
        &mut self,
        subject: &Subject,
        baseline: &Baseline,
        form: Form,
        (last, after): (ResourceVersion, ResourceVersion),
        tolerance: &mut Tolerance,
    ) -> Option<Change> {
        let before = baseline
            .version
            .filter(|before| subject.access == Access::Write && *before != after)?;
        // Settling the tolerance takes a parse, and matters only if just the status has changed.
        let is_undone = baseline.compared(form).map_or(before > last, |changes| {
            changes.exceed(Difference::Status, last)
                || changes.exceed(Difference::Version, last) && tolerance.get() < Difference::Status
        });
        if is_undone {
            let rivals = suspects(&self.writers, subject.is_status).into_iter();
            return Some(Change::Undone(
                rivals.map(|writer| writer.name.clone()).collect(),
            ));
        }
        if baseline.was_followed {
            self.unchecked.get_or_insert((before, after));
            self.check_last_write();
        }
        (baseline.was_followed && self.was_direct).then_some(Change::Rewritten)
    }

    fn check_last_write(&mut self) {
        let [previous, last] = self.delivered;
        if let Some((before, after)) = self.unchecked.take_if(|(_, after)| Some(*after) <= last) {
            self.was_direct = last == Some(after) && previous <= Some(before);
        }
    }

    pub fn bytes(&self) -> usize {
        self.writers
            .iter()
            .map(|writer| 2 * size_of::<Manager>() + writer.name.len())
            .sum()
    }
}
