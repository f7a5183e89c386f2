//! Replaying each request no more often than its outcome can differ.
//!
//! There are two presets and two histories, but most resources fare alike under some of the four.
//! The engine keeps resources apart, so those that are alike in the same way share a **lane**, with
//! one engine for each case that differs.

use foldhash::HashMap;

use super::{
    history::{HIGH, LOW, Passage, hash},
    request::{Facts, Outcome},
};
use crate::{api::route::Route, engine::Class};

/// A path can say anything. Past this many, a resource is replayed in every case.
const MOST_RESOURCES: usize = 100_000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Lane {
    presets_differ: bool,
    /// By preset.
    histories_differ: [bool; 2],
}

/// By account and resource.
#[derive(Default)]
pub struct Lanes(HashMap<u64, Lane>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Case {
    pub preset: usize,
    pub history: usize,
}

impl Case {
    pub const ALL: [Self; 4] = [
        Self::new(0, LOW),
        Self::new(0, HIGH),
        Self::new(1, LOW),
        Self::new(1, HIGH),
    ];

    const fn new(preset: usize, history: usize) -> Self {
        Self { preset, history }
    }
}

impl Lane {
    /// Neither a flag of the preset nor an object's history bears on a watch's renewal.
    pub const WATCHES: Self = Self {
        presets_differ: false,
        histories_differ: [false; 2],
    };
    const ANY: Self = Self {
        presets_differ: true,
        histories_differ: [true; 2],
    };

    /// The case whose replay stands for `case`.
    pub fn stand_in(self, case: Case) -> Case {
        let preset = if self.presets_differ { case.preset } else { 0 };
        Case::new(
            preset,
            if self.histories_differ[preset] {
                case.history
            } else {
                LOW
            },
        )
    }
}

impl Lanes {
    pub fn take(
        &mut self,
        facts: &Facts,
        route: &Route<'_>,
        class: Class,
        passages: &[Passage; 2],
    ) {
        let (key, is_full) = (
            hash((facts.account, route.resource)),
            self.0.len() >= MOST_RESOURCES,
        );
        if is_full && !self.0.contains_key(&key) {
            return;
        }
        let lane = self.0.entry(key).or_default();
        // Only `--max-stale` saves what is not served, or may not be watched.
        lane.presets_differ |= matches!(
            class,
            Class::Reads | Class::Lists | Class::Discovery | Class::Leases
        ) || facts.outcome == Outcome::Unserved
            || facts.code == 403;
        let is_guessed = class == Class::Leases && facts.body.is_none() && route.verb.is_write();
        let differs = passages[LOW] != passages[HIGH];
        lane.histories_differ[0] |= differs && class == Class::Writes;
        lane.histories_differ[1] |= differs || is_guessed;
    }

    pub fn of(&self, account: u32, route: &Route<'_>, class: Class) -> Lane {
        match class {
            Class::Watches => Lane::WATCHES,
            _ => *self
                .0
                .get(&hash((account, route.resource)))
                .unwrap_or(&Lane::ANY),
        }
    }
}
