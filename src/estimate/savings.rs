//! Replaying each process under each preset and history, and adding up what is answered.

use std::{cmp::Reverse, collections::BTreeSet, io};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    history::{HIGH, hash},
    lanes::{Case, Lane, Lanes},
    replay::{Own, Replay, Step},
    request::Request,
    rights::Rights,
    stages::decode,
    traffic::{Cost, Placed},
};
use crate::{
    api::route::Route,
    engine::{Class, Policy, Settings},
};

const TOP_OBJECTS: usize = 5;
/// When an account has touched more, the less busy half is dropped.
const MOST_OBJECTS: usize = 20_000;
const MOST_UNSHOWN_RIGHTS: usize = 32;

/// Default flags, and `--preset quiet`.
pub type Presets = [(Settings, Policy); 2];

#[derive(Clone, Copy, Default)]
pub struct Yield {
    pub answered: Cost,
    pub own: Own,
}

#[derive(Clone, Default)]
pub struct Saved {
    /// By preset, and by history.
    pub yields: [[Yield; 2]; 2],
    pub top_objects: Vec<TopObject>,
    /// The resources whose savings need a watch that the log neither shows nor rules out.
    pub unshown_rights: BTreeSet<String>,
}

#[derive(Clone, Serialize)]
pub struct TopObject {
    pub verb: &'static str,
    /// Without its query, which can hold a command.
    pub path: String,
    pub requests: u64,
    /// The most that `--preset quiet` would answer.
    pub saved: u64,
    /// Of one that it would answer, or else of the first.
    pub audit_id: String,
}

pub struct Savings<'a> {
    presets: &'a Presets,
    rights: &'a Rights,
    lanes: &'a Lanes,
    saved: Vec<Saved>,
    /// The account and the process that are being replayed.
    current: Option<(u32, u32)>,
    replays: Vec<Run<'a>>,
    objects: HashMap<u64, TopObject>,
}

struct Run<'a> {
    lane: Lane,
    case: Case,
    replay: Replay<'a>,
    answered: Cost,
}

impl<'a> Savings<'a> {
    pub fn new(
        presets: &'a Presets,
        rights: &'a Rights,
        lanes: &'a Lanes,
        accounts: usize,
    ) -> Self {
        Self {
            presets,
            rights,
            lanes,
            saved: vec![Saved::default(); accounts],
            current: None,
            replays: Vec::new(),
            objects: HashMap::default(),
        }
    }

    /// Requests come by account, then by process, and then in the order of time.
    pub fn take(&mut self, encoded: &[u8]) -> io::Result<()> {
        let Placed { whole, passages } = decode(encoded)?;
        let (request, facts) = (&whole.request, &whole.request.facts);
        let Some(time) = facts.received else {
            return Ok(());
        };
        if self.current != Some((facts.account, facts.process)) {
            self.end_process(Some(facts.account));
            self.current = Some((facts.account, facts.process));
        }
        let path = request.path();
        let route = request.route(&path);
        let (class, mut is_saved) = (Class::of(&route, &path), false);
        let lane = self.lanes.of(facts.account, &route, class);
        if !self.replays.iter().any(|run| run.lane == lane) {
            for case in Case::ALL.into_iter().filter(|it| lane.stand_in(*it) == *it) {
                let replay =
                    Replay::new(&self.presets[case.preset], self.rights, facts.account, time);
                self.replays.push(Run {
                    lane,
                    case,
                    replay,
                    answered: Cost::default(),
                });
            }
        }
        for run in &mut self.replays {
            if class == Class::Lists && run.lane == Lane::WATCHES {
                run.replay.note_list(&route);
            }
            if run.lane != lane {
                continue;
            }
            let step = Step {
                request,
                path: &path,
                route: &route,
                class,
                passage: passages[run.case.history],
                is_hopeful: run.case.history == HIGH,
            };
            if run.replay.take(step, time) {
                run.answered += Cost::of(&whole);
                is_saved = true;
            }
        }
        if self.count_object(request, &route, &path, is_saved) && class != Class::Watches {
            self.check_right(facts.account, &route);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Saved> {
        self.end_process(None);
        self.saved
    }

    /// Returns whether it is the first of its object's requests to be saved.
    fn count_object(
        &mut self,
        request: &Request<'_>,
        route: &Route<'_>,
        path: &str,
        is_saved: bool,
    ) -> bool {
        if self.objects.len() >= MOST_OBJECTS {
            self.objects = self.busiest(MOST_OBJECTS / 2).into_iter().collect();
        }
        let object = self.objects.entry(hash((route.verb, path, request.name)));
        let object = object.or_insert_with(|| TopObject {
            verb: route.verb.as_str(),
            path: match request.name {
                name if name.is_empty() || !route.name.is_empty() => path.into(),
                name => format!("{path}/{name}"),
            },
            requests: 0,
            saved: 0,
            audit_id: request.id.into(),
        });
        object.requests += 1;
        object.saved += u64::from(is_saved);
        let is_first = is_saved && object.saved == 1;
        if is_first {
            object.audit_id = request.id.into();
        }
        is_first
    }

    fn check_right(&mut self, account: u32, route: &Route<'_>) {
        let unshown = &mut self.saved[account as usize].unshown_rights;
        let right = self
            .rights
            .may_watch(account, route.resource, route.namespace);
        if route.is_resource() && right.is_none() && unshown.len() < MOST_UNSHOWN_RIGHTS {
            unshown.insert(route.resource.to_string());
        }
    }

    fn busiest(&mut self, count: usize) -> Vec<(u64, TopObject)> {
        let mut objects: Vec<_> = self.objects.drain().collect();
        objects.sort_unstable_by_key(|(key, it)| (Reverse((it.saved, it.requests)), *key));
        objects.truncate(count);
        objects
    }

    fn end_process(&mut self, next_account: Option<u32>) {
        let Some((account, _)) = self.current else {
            return;
        };
        if next_account != Some(account) {
            let top = self.busiest(TOP_OBJECTS).into_iter().map(|(_, it)| it);
            self.saved[account as usize].top_objects = top.collect();
        }
        for case in Case::ALL {
            let sum = &mut self.saved[account as usize].yields[case.preset][case.history];
            let mut health_checks = 0;
            let mut reviews = HashMap::<u64, u64>::default();
            for run in self
                .replays
                .iter()
                .filter(|it| it.lane.stand_in(case) == it.case)
            {
                let own = run.replay.own();
                sum.answered += run.answered;
                sum.own.requests += own.requests;
                sum.own.records += own.records;
                health_checks = own.health_checks.max(health_checks);
                for (namespace, count) in run.replay.reviews() {
                    let most = reviews.entry(*namespace).or_default();
                    *most = (*most).max(*count);
                }
            }
            // In a real sidecar, one health check or review serves all lanes.
            let reviews: u64 = reviews.values().sum();
            sum.own.requests += health_checks + reviews;
            sum.own.records += reviews;
        }
        self.replays.clear();
    }
}
