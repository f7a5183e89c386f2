//! Adding up the reports of several proxies.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map::Entry},
};

use super::{ClassLine, Report, ResourceLine};
use crate::report::floods;

impl Report {
    /// Adds `other` to this report.
    ///
    /// Counts and rates add up, and of two times the longer is kept. A setting that differs becomes
    /// `mixed`, and an account that differs becomes `None`. A proxy that has run too briefly adds
    /// only its counts.
    pub fn merge(&mut self, other: &Self) {
        let mut other = other.clone();
        other.drop_early_rates();
        self.drop_early_rates();
        merge_setting(&mut self.version, &other.version);
        merge_setting(&mut self.mode, &other.mode);
        merge_setting(&mut self.audit_profile, &other.audit_profile);
        if self.account != other.account {
            self.account = None;
        }
        if self.address_copied_to.is_none() {
            self.address_copied_to.clone_from(&other.address_copied_to);
        }
        self.uptime_seconds = self.uptime_seconds.max(other.uptime_seconds);
        self.recent_seconds = self.recent_seconds.max(other.recent_seconds);
        self.saved += other.saved;
        self.forwarded += other.forwarded;
        self.own += other.own;
        self.recent += other.recent;
        self.net_requests_per_day += other.net_requests_per_day;
        self.net_audit_bytes_per_day += other.net_audit_bytes_per_day;
        self.compared = match (self.compared, other.compared) {
            (Some(own), Some(others)) => Some(own.saturating_add(others)),
            _ => None,
        };
        self.mismatched_resources
            .append(&mut other.mismatched_resources);
        self.mismatches = self.mismatches.saturating_add(other.mismatches);
        self.coalesced_events = self.coalesced_events.saturating_add(other.coalesced_events);
        let calmed = &mut self.calmed;
        calmed.held_events = calmed.held_events.saturating_add(other.calmed.held_events);
        calmed.delayed_requests = calmed
            .delayed_requests
            .saturating_add(other.calmed.delayed_requests);
        self.floods = floods::add_up([&self.floods[..], &other.floods].concat());
        self.merge_classes(&other.classes);
        self.merge_resources(&other.resources);
        self.causes.merge(&other.causes);
    }

    fn merge_classes(&mut self, others: &[ClassLine]) {
        for other in others {
            match self
                .classes
                .iter_mut()
                .find(|line| line.class == other.class)
            {
                Some(line) => line.add(other),
                None => self.classes.push(other.clone()),
            }
        }
    }

    fn merge_resources(&mut self, others: &[ResourceLine]) {
        let mut lines = std::mem::take(&mut self.resources);
        lines.extend_from_slice(others);
        // The first line with a key gives the sum its top reason, so it is to have the most forwards.
        lines.sort_by_key(|line| Reverse(line.forwarded));
        let mut sums = BTreeMap::new();
        for line in lines {
            match sums.entry((line.verb.clone(), line.resource.clone())) {
                Entry::Vacant(entry) => {
                    entry.insert(line);
                }
                Entry::Occupied(mut sum) => sum.get_mut().add_counts(&line),
            }
        }
        self.resources = sums.into_values().collect();
        self.resources.sort_by_key(|line| Reverse(line.requests()));
    }
}

fn merge_setting(setting: &mut String, other: &str) {
    if setting != other {
        *setting = "mixed".into();
    }
}

impl ClassLine {
    fn add(&mut self, other: &Self) {
        self.saved += other.saved;
        self.forwarded += other.forwarded;
        self.own += other.own;
        self.recent += other.recent;
        // The flag is advised if any of the proxies has it off.
        if self.flag.is_none() {
            self.flag.clone_from(&other.flag);
        }
    }
}

impl ResourceLine {
    fn add_counts(&mut self, other: &Self) {
        self.saved = self.saved.saturating_add(other.saved);
        self.forwarded = self.forwarded.saturating_add(other.forwarded);
        self.saved_audit_bytes = self
            .saved_audit_bytes
            .saturating_add(other.saved_audit_bytes);
    }
}
