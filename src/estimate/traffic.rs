//! The pass in order of time: counts each request, and prepares it for the replay.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};

use super::{
    accounts::{AccountId, AccountKind, Accounts, Selection},
    coverage::Coverage,
    floods::{FloodFinder, FloodKey, FloodTotals, Logged},
    history::{History, Interpretation, Transition, WriteEffect},
    resources::ServedResources,
    rights::{WatchRight, WatchRights},
    scenario::ByBound,
    sensitivity::{Sensitivities, Sensitivity},
    sort::{SortKey, Sorter, decode},
    stages::MergedRequest,
    status_bursts::StatusBursts,
    tally::{Category, Tally},
};
use crate::{api::route::Route, engine::Class};

/// What the requests of all accounts show.
pub struct Traffic {
    /// Indexed by account.
    pub tallies: Vec<Tally>,
    pub resources: ServedResources,
    pub rights: WatchRights,
    sensitivities: Sensitivities,
    pub status_bursts: StatusBursts,
    pub floods: BTreeMap<FloodKey, FloodTotals>,
}

impl Traffic {
    /// Returns the sensitivity with which a request is replayed.
    pub fn sensitivity(&self, account: AccountId, route: &Route<'_>, class: Class) -> Sensitivity {
        let sensitivity = self.sensitivities.get(account, route, class);
        // Joining a watch takes no other right than the watch itself has.
        if route.is_resource()
            && class != Class::Watches
            && self.rights.get(account, route.resource, route.namespace) == WatchRight::Unknown
        {
            return sensitivity.with_unknown_right();
        }
        sensitivity
    }
}

/// A request with everything that its replay needs.
#[derive(Deserialize, Serialize)]
pub struct ReplayableRequest<'a> {
    #[serde(borrow)]
    pub merged: MergedRequest<'a>,
    pub transitions: ByBound<Transition>,
}

/// Builds the [`Traffic`], and collects the requests to replay.
pub struct TrafficPass<'a> {
    coverage: &'a Coverage,
    history: History,
    floods: FloodFinder,
    traffic: Traffic,
    /// Indexed by account.
    is_replayed: Vec<bool>,
    by_process: Sorter,
}

impl<'a> TrafficPass<'a> {
    /// Starts the pass. The selected accounts will be replayed, except Kubernetes' own.
    pub fn new(accounts: &Accounts, selection: &Selection, coverage: &'a Coverage) -> Self {
        let is_replayed: Vec<_> = accounts
            .iter()
            .map(|(id, account)| {
                selection.contains(id) && account.kind() != AccountKind::Kubernetes
            })
            .collect();
        Self {
            coverage,
            history: History::default(),
            floods: FloodFinder::default(),
            traffic: Traffic {
                tallies: vec![Tally::default(); is_replayed.len()],
                resources: ServedResources::default(),
                rights: WatchRights::default(),
                sensitivities: Sensitivities::default(),
                status_bursts: StatusBursts::default(),
                floods: BTreeMap::new(),
            },
            is_replayed,
            by_process: Sorter::new(),
        }
    }

    /// Adds an encoded [`MergedRequest`]. Requests must be added in order of time.
    pub fn add(&mut self, encoded: &[u8]) -> io::Result<()> {
        let merged = decode::<MergedRequest>(encoded)?;
        let facts = merged.request.facts;
        let path = merged.request.path();
        let route = merged.request.route(&path);
        let class = Class::of(&route, &path);
        let Interpretation {
            effect,
            transitions,
        } = match facts.received {
            Some(time) => self.history.add(&merged.request, &route, time),
            None => Interpretation::untracked(WriteEffect::Unknown),
        };

        let traffic = &mut self.traffic;
        let category = Category::of(class, effect, facts.outcome, &route);
        traffic.tallies[facts.account.index()].add(category, &merged, &route);
        traffic.resources.observe(&facts, &route);
        traffic.rights.observe(&facts, &route);
        traffic
            .sensitivities
            .observe(&facts, &route, class, &transitions);

        let Some(time) = facts.received else {
            return Ok(());
        };
        if let Some(slice) = self.coverage.slice_of(time) {
            traffic.tallies[facts.account.index()].add_to_timeline(slice);
        }
        traffic.status_bursts.observe(&facts, &route, time);
        let is_failed_watch = self.floods.add(Logged {
            request: &merged.request,
            route: &route,
            effect,
            time,
        });
        // The replay would take a failed watch for one that a stream can serve.
        if !self.is_replayed[facts.account.index()] || is_failed_watch {
            return Ok(());
        }
        // Sort by account and then by process. The count keeps a process's requests in their order.
        let key = (facts.account.index() as SortKey) << 96
            | SortKey::from(facts.process) << 64
            | SortKey::from(self.by_process.count());
        let replayable = ReplayableRequest {
            merged,
            transitions,
        };
        self.by_process.push(key, &replayable)
    }

    /// Returns the traffic, and a sorter of [`ReplayableRequest`]s.
    pub fn finish(mut self) -> (Traffic, Sorter) {
        self.traffic.floods = self.floods.finish();
        (self.traffic, self.by_process)
    }
}
