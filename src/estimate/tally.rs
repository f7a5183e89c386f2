//! Counts of an account's requests and their audit bytes, by what the requests did.

use std::{collections::BTreeMap, ops::AddAssign};

use http::StatusCode;
use serde::Serialize;

use super::{history::WriteEffect, request::RequestOutcome, stages::MergedRequest};
use crate::{
    api::route::Route,
    engine::{
        Class,
        flood_rules::{pile, retry},
    },
};

/// A row in the breakdown of an account's requests. The names are keys in the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    NoOpWrites,
    /// The log does not show whether these writes changed anything.
    UnclearWrites,
    RealWrites,
    Reads,
    Lists,
    Watches,
    Discovery,
    Leases,
    /// Such as refused writes, access reviews and health checks.
    Other,
}

impl Category {
    /// Every category, in the order of the variants.
    pub const ALL: [Self; 9] = [
        Self::NoOpWrites,
        Self::UnclearWrites,
        Self::RealWrites,
        Self::Reads,
        Self::Lists,
        Self::Watches,
        Self::Discovery,
        Self::Leases,
        Self::Other,
    ];

    /// Returns the category of a request.
    pub fn of(
        class: Class,
        effect: WriteEffect,
        outcome: RequestOutcome,
        route: &Route<'_>,
    ) -> Self {
        match class {
            Class::Writes => Self::of_write(effect, outcome, route),
            Class::Reads => Self::Reads,
            Class::Lists => Self::Lists,
            Class::Watches => Self::Watches,
            Class::Discovery | Class::Immutable => Self::Discovery,
            Class::Leases => Self::Leases,
            Class::Other => Self::Other,
        }
    }

    fn of_write(effect: WriteEffect, outcome: RequestOutcome, route: &Route<'_>) -> Self {
        if outcome == RequestOutcome::Unknown {
            return Self::UnclearWrites;
        }
        let stores_nothing =
            route.resource.is_review() || route.is_stream() || route.subresource == "token";
        if outcome == RequestOutcome::Refused || stores_nothing {
            return Self::Other;
        }
        match effect {
            WriteEffect::NoOp => Self::NoOpWrites,
            WriteEffect::Unknown => Self::UnclearWrites,
            WriteEffect::Real => Self::RealWrites,
        }
    }
}

/// A number of requests, and the size of their audit records.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub requests: u64,
    pub bytes: u64,
    /// The bytes that are not in GKE's free log.
    pub billed_bytes: u64,
}

impl Cost {
    /// Returns the cost of one request.
    pub fn of(request: &MergedRequest<'_>) -> Self {
        Self {
            requests: 1,
            bytes: request.bytes,
            billed_bytes: request.billed_bytes,
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.bytes += other.bytes;
        self.billed_bytes += other.billed_bytes;
    }
}

/// The cost of one account's requests.
#[derive(Clone, Default)]
pub struct Tally {
    by_category: [Cost; Category::ALL.len()],
    /// The size of the account's smallest record, which is about the size that the record of one of
    /// a sidecar's own requests would have.
    pub smallest_record: Option<u32>,
    /// How many requests have no time. They are counted, but not replayed.
    pub undated: u64,
    /// The requests that failed, by status. A 404 or a 409 that is an ordinary answer is left out.
    pub errors: BTreeMap<u16, u64>,
    /// The objects that were created, by resource.
    pub creates: BTreeMap<String, u64>,
    /// The requests in each equal slice of the covered time. Slices at the end may be missing.
    pub timeline: Vec<u64>,
}

impl Tally {
    /// Counts one request.
    pub fn add(&mut self, category: Category, merged: &MergedRequest<'_>, route: &Route<'_>) {
        self.by_category[category as usize] += Cost::of(merged);
        let facts = &merged.request.facts;
        if facts.received.is_none() {
            self.undated += 1;
        }
        if let Some(code) = facts.code.and_then(|code| StatusCode::from_u16(code).ok()) {
            if retry::is_failure(route.verb, code) {
                *self.errors.entry(code.as_u16()).or_default() += 1;
            } else if code == StatusCode::CREATED && pile::counts_toward_pile_up(route) {
                *self.creates.entry(route.resource.to_string()).or_default() += 1;
            }
        }
        if self.smallest_record.is_none_or(|size| facts.bytes < size) {
            self.smallest_record = Some(facts.bytes);
        }
    }

    /// Counts one request in a slice of the timeline.
    pub fn add_to_timeline(&mut self, slice: usize) {
        if self.timeline.len() <= slice {
            self.timeline.resize(slice + 1, 0);
        }
        self.timeline[slice] += 1;
    }

    /// Returns the cost of the requests in one category.
    pub fn cost(&self, category: Category) -> Cost {
        self.by_category[category as usize]
    }

    /// Returns the cost of all the requests.
    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        for cost in self.by_category {
            total += cost;
        }
        total
    }
}
