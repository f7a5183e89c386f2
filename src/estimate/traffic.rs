//! Counting each account's requests by what they did, in the order of time.

use std::{io, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::{
    accounts::Accounts,
    history::{Effect, History, Passage},
    lanes::Lanes,
    request::Outcome,
    rights::Rights,
    sort::{Key, Sorter},
    stages::{Whole, decode},
};
use crate::{api::route::Route, engine::Class};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NoOpWrites,
    /// The log does not show whether they changed anything.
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

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub requests: u64,
    pub bytes: u64,
    pub billed_bytes: u64,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub kinds: [Cost; Kind::ALL.len()],
    /// About what a record of the sidecar's own would take. 0 before the first.
    pub smallest_record: u32,
    /// Requests whose time is unknown. They are counted, and not replayed.
    pub undated: u64,
}

/// A request with all that its replay needs.
#[derive(Deserialize, Serialize)]
pub struct Placed<'a> {
    #[serde(borrow)]
    pub whole: Whole<'a>,
    pub passages: [Passage; 2],
}

pub struct Traffic {
    history: History,
    rights: Rights,
    lanes: Lanes,
    tallies: Vec<Tally>,
    is_replayed: Vec<bool>,
}

impl Kind {
    /// In the order of the variants.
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

    fn of(class: Class, effect: Effect, outcome: Outcome, route: &Route<'_>) -> Self {
        let is_review = || {
            matches!(
                route.resource.group,
                "authentication.k8s.io" | "authorization.k8s.io"
            )
        };
        match (class, effect) {
            (Class::Reads, _) => Self::Reads,
            (Class::Lists, _) => Self::Lists,
            (Class::Watches, _) => Self::Watches,
            (Class::Discovery | Class::Immutable, _) => Self::Discovery,
            (Class::Leases, _) => Self::Leases,
            (Class::Other, _) => Self::Other,
            _ if outcome == Outcome::Unknown => Self::UnclearWrites,
            _ if outcome == Outcome::Refused || is_review() => Self::Other,
            _ if route.is_stream() || route.subresource == "token" => Self::Other,
            (Class::Writes, Effect::NoOp) => Self::NoOpWrites,
            (Class::Writes, Effect::Unknown) => Self::UnclearWrites,
            (Class::Writes, Effect::Real) => Self::RealWrites,
        }
    }
}

impl Cost {
    pub fn of(whole: &Whole<'_>) -> Self {
        Self {
            requests: 1,
            bytes: whole.bytes,
            billed_bytes: whole.billed_bytes,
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

impl Tally {
    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.kinds.iter().for_each(|cost| total += *cost);
        total
    }
}

impl Traffic {
    pub fn new(accounts: &Accounts, selected: &[bool]) -> Self {
        let accounts = accounts.all.iter().zip(selected);
        Self {
            history: History::default(),
            rights: Rights::default(),
            lanes: Lanes::default(),
            tallies: vec![Tally::default(); selected.len()],
            is_replayed: accounts
                .map(|(it, is_selected)| *is_selected && it.can_have_sidecar())
                .collect(),
        }
    }

    /// `out` gets the requests that are to be replayed, keyed by account, process and time.
    pub fn take(&mut self, encoded: &[u8], out: &mut Sorter) -> io::Result<()> {
        let whole = decode::<Whole>(encoded)?;
        let (facts, path) = (whole.request.facts, whole.request.path());
        let (route, account) = (whole.request.route(&path), facts.account as usize);
        let (effect, passages) = match facts.received {
            Some(_) => self.history.take(&whole.request, &route),
            None => (Effect::Unknown, Default::default()),
        };
        self.rights.take(&facts, &route);
        let (class, tally) = (Class::of(&route, &path), &mut self.tallies[account]);
        tally.kinds[Kind::of(class, effect, facts.outcome, &route) as usize] += Cost::of(&whole);
        self.lanes.take(&facts, &route, class, &passages);
        tally.undated += u64::from(facts.received.is_none());
        if tally.smallest_record == 0 || facts.bytes < tally.smallest_record {
            tally.smallest_record = facts.bytes;
        }
        if !self.is_replayed[account] || facts.received.is_none() {
            return Ok(());
        }
        let process = Key::from(facts.account) << 32 | Key::from(facts.process);
        out.push(
            process << 64 | Key::from(out.count),
            &Placed { whole, passages },
        )
    }

    pub fn finish(self) -> (Vec<Tally>, Rights, Lanes) {
        (self.tallies, self.rights, self.lanes)
    }
}
