//! Finds the scenarios that must give the same result, so that only one of them is replayed.
//!
//! Most resources are not affected by the preset, or by the bound, or by either. The engine treats
//! each resource on its own. So the resources with one [`Sensitivity`] are replayed together, apart
//! from the others, with one engine for each scenario whose result can differ.

use foldhash::HashMap;

use super::{
    accounts::AccountId,
    hash::hash,
    history::Transition,
    request::{RequestFacts, RequestOutcome},
    scenario::{Bound, ByBound, ByPreset, Preset, Scenario},
};
use crate::{api::route::Route, engine::Class};

/// A request's path can name any resource. Those past this many are replayed in every scenario.
const MAX_RESOURCES: usize = 100_000;

/// Which parts of a scenario can affect the savings on a resource.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sensitivity {
    to_preset: bool,
    to_stretch: bool,
    to_bound: ByPreset<bool>,
    /// The log neither shows nor rules out the right to watch. Only the high bound assumes it.
    pub to_watch_right: bool,
}

impl Sensitivity {
    /// Neither the preset nor an object's history affects whether a watch's renewal is joined.
    pub const OF_WATCHES: Self = Self {
        to_preset: false,
        to_stretch: false,
        to_bound: ByPreset {
            default: false,
            quiet: false,
            stretched: false,
        },
        to_watch_right: false,
    };
    const TO_EVERYTHING: Self = Self {
        to_preset: true,
        to_stretch: true,
        to_bound: ByPreset {
            default: true,
            quiet: true,
            stretched: true,
        },
        to_watch_right: false,
    };

    /// Returns the sensitivity for a resource on which the log does not show the right to watch.
    /// Without that right, only the preset saves anything.
    pub fn with_unknown_right(self) -> Self {
        Self {
            to_watch_right: true,
            to_stretch: self.to_stretch,
            ..Self::TO_EVERYTHING
        }
    }

    /// Returns the scenario that is replayed to get the result of `scenario`.
    pub fn representative(self, mut scenario: Scenario) -> Scenario {
        if scenario.preset == Preset::Stretched && !self.to_stretch {
            scenario.preset = Preset::Quiet;
        }
        if scenario.preset == Preset::Quiet && !self.to_preset {
            scenario.preset = Preset::Default;
        }
        if !self.to_bound[scenario.preset] {
            scenario.bound = Bound::Low;
        }
        scenario
    }
}

/// The sensitivity of each account's requests on each resource.
#[derive(Default)]
pub struct Sensitivities(HashMap<u64, Sensitivity>);

impl Sensitivities {
    /// Takes one request into account. Every request must be observed before any is replayed.
    pub fn observe(
        &mut self,
        facts: &RequestFacts,
        route: &Route<'_>,
        class: Class,
        transitions: &ByBound<Transition>,
    ) {
        let key = hash((facts.account, route.resource));
        if self.0.len() >= MAX_RESOURCES && !self.0.contains_key(&key) {
            return;
        }
        let sensitivity = self.0.entry(key).or_default();

        let is_saved_only_by_quiet =
            matches!(class, Class::Reads | Class::Lists | Class::Discovery);
        // Only `--max-stale` saves requests on what is not served, or may not be watched.
        let needs_max_stale = facts.outcome == RequestOutcome::NotServed || facts.code == Some(403);
        sensitivity.to_preset |= is_saved_only_by_quiet || needs_max_stale;
        sensitivity.to_stretch |= class == Class::Leases;

        let bounds_differ = transitions.low != transitions.high;
        // Without the body, each bound assumes another duration for the Lease.
        let is_lease_guessed =
            class == Class::Leases && route.verb.is_write() && facts.lease.is_none();
        sensitivity.to_bound.default |= bounds_differ && class == Class::Writes;
        sensitivity.to_bound.quiet |= bounds_differ;
        sensitivity.to_bound.stretched |= bounds_differ || is_lease_guessed;
    }

    /// Returns the sensitivity with which a request is replayed.
    pub fn get(&self, account: AccountId, route: &Route<'_>, class: Class) -> Sensitivity {
        if class == Class::Watches {
            return Sensitivity::OF_WATCHES;
        }
        let known = self.0.get(&hash((account, route.resource)));
        known.copied().unwrap_or(Sensitivity::TO_EVERYTHING)
    }
}
