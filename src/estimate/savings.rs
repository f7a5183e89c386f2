//! The pass in order of process: replays each process in each scenario, and adds up the savings.

use std::{collections::BTreeSet, io, time::Duration};

use foldhash::HashMap;

use super::{
    accounts::AccountId,
    coverage::Coverage,
    read::Timestamp,
    replay::{Disposition, FakeApiserver, Replay, Step},
    scenario::{Bound, ByBound, ByPreset, Preset, Scenario},
    sensitivity::Sensitivity,
    settling::Settling,
    sort::decode,
    tally::Cost,
    top_objects::{ObjectCounter, TopObject},
    traffic::{ReplayableRequest, Traffic},
};
use crate::engine::{Class, Policy, Settings};

const MAX_ASSUMED_RIGHTS: usize = 32;

/// What sidecars would save an account in one scenario, and what they would add.
#[derive(Clone, Copy, Default)]
pub struct Saving {
    /// The requests that would get a local answer.
    pub answered: Cost,
    /// How many own requests the sidecars would make.
    pub own_requests: u64,
    /// How many audit records those own requests would leave.
    pub own_records: u64,
}

/// The result of replaying all processes of one account.
#[derive(Clone, Default)]
pub struct AccountSavings {
    pub by_scenario: ByPreset<ByBound<Saving>>,
    pub top_objects: Vec<TopObject>,
    /// The resources on which the high bound assumes a right to watch that the log does not show.
    pub assumed_rights: BTreeSet<String>,
    /// For how long its processes made requests, added up. Each would need a sidecar.
    pub process_time: Duration,
}

/// Replays one process after another.
pub struct SavingsPass<'a> {
    presets: &'a ByPreset<(Settings, Policy)>,
    traffic: &'a Traffic,
    coverage: &'a Coverage,
    /// When the current process made its last request so far.
    last_request: Option<Timestamp>,
    settling: Settling,
    /// Indexed by account.
    savings: Vec<AccountSavings>,
    current: Option<Process>,
    /// The replays of the current process.
    replays: Vec<ScenarioReplay<'a>>,
    /// The objects of the current account.
    objects: ObjectCounter,
}

/// One process, which would have a sidecar of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Process {
    account: AccountId,
    id: u32,
    /// Which span of the coverage it is in. Nothing is known of the time between two spans, so the
    /// replay starts again in each.
    span: usize,
}

/// The replay, in one scenario, of a process's requests on the resources with one sensitivity.
struct ScenarioReplay<'a> {
    sensitivity: Sensitivity,
    scenario: Scenario,
    replay: Replay<'a>,
    answered: Cost,
}

impl<'a> SavingsPass<'a> {
    /// Starts the pass, with no savings for any account.
    pub fn new(
        presets: &'a ByPreset<(Settings, Policy)>,
        traffic: &'a Traffic,
        coverage: &'a Coverage,
    ) -> Self {
        Self {
            presets,
            traffic,
            coverage,
            last_request: None,
            settling: Settling::default(),
            savings: vec![AccountSavings::default(); traffic.tallies.len()],
            current: None,
            replays: Vec::new(),
            objects: ObjectCounter::default(),
        }
    }

    /// Replays an encoded [`ReplayableRequest`]. Requests must come sorted by account, then by
    /// process, and then by time.
    pub fn add(&mut self, encoded: &[u8]) -> io::Result<()> {
        let ReplayableRequest {
            merged,
            mut transitions,
        } = decode(encoded)?;
        let request = &merged.request;
        let account = request.facts.account;
        let Some(time) = request.facts.received else {
            return Ok(());
        };
        self.switch_to(Process {
            account,
            id: request.facts.process,
            span: self.coverage.span_index(time),
        });
        // A watch that ends in the log may have begun long before it.
        let covered_time = self.coverage.first_covered_from(time);
        if let Some(last) = self.last_request.replace(covered_time) {
            self.savings[account.index()].process_time += covered_time.since(last);
        }

        let path = request.path();
        let route = request.route(&path);
        let class = Class::of(&route, &path);
        let sensitivity = self.traffic.sensitivity(account, &route, class);
        if self
            .traffic
            .status_bursts
            .is_written_in_steps(&request.facts, &route)
        {
            transitions.high.is_body_unique = true;
        }
        self.start_replays(sensitivity, account, time);
        // A watch that opens meanwhile can still be joined later.
        let is_settling = class != Class::Watches && self.settling.lasts_at(time);
        self.settling.observe(&route, time);

        let mut is_saved = ByBound::both(false);
        for run in &mut self.replays {
            // A list affects whether the next watch is joined, and watches may be in another replay.
            if class == Class::Lists && run.sensitivity == Sensitivity::OF_WATCHES {
                run.replay.observe_list(&route);
            }
            if run.sensitivity != sensitivity || is_settling {
                continue;
            }
            let step = Step {
                request,
                path: &path,
                route: &route,
                class,
                bound: run.scenario.bound,
                transition: transitions[run.scenario.bound],
            };
            if run.replay.step(step, time) == Disposition::Saved {
                run.answered += Cost::of(&merged);
                // Stretched Leases are never advised, so they are no evidence for the advice.
                is_saved.low |=
                    run.scenario.bound == Bound::Low && run.scenario.preset != Preset::Stretched;
                is_saved.high = true;
            }
        }

        let object = self.objects.add(request, &route, &path, is_saved);
        let is_first_saving = is_saved.high && object.saved_high == 1;
        let assumed = &mut self.savings[account.index()].assumed_rights;
        if is_first_saving && sensitivity.to_watch_right && assumed.len() < MAX_ASSUMED_RIGHTS {
            assumed.insert(route.resource.to_string());
        }
        Ok(())
    }

    /// Returns the savings, indexed by account.
    pub fn finish(mut self) -> Vec<AccountSavings> {
        if let Some(last) = self.current {
            self.finish_process(last.account);
            self.finish_account(last.account);
        }
        self.savings
    }

    /// Finishes the current process and its account, as far as `next` belongs to others.
    fn switch_to(&mut self, next: Process) {
        let Some(previous) = self.current.replace(next) else {
            return;
        };
        if previous != next {
            self.finish_process(previous.account);
        }
        if previous.account != next.account {
            self.finish_account(previous.account);
        }
    }

    /// Starts the replays that `sensitivity` needs, unless the current process already has them.
    fn start_replays(&mut self, sensitivity: Sensitivity, account: AccountId, time: Timestamp) {
        if self
            .replays
            .iter()
            .any(|run| run.sensitivity == sensitivity)
        {
            return;
        }
        for scenario in Scenario::ALL {
            if sensitivity.representative(scenario) != scenario {
                continue;
            }
            let (settings, policy) = &self.presets[scenario.preset];
            let assumes_rights = !sensitivity.to_watch_right || scenario.bound == Bound::High;
            let Traffic {
                resources, rights, ..
            } = self.traffic;
            let apiserver = FakeApiserver::new(resources, rights, account, assumes_rights);
            self.replays.push(ScenarioReplay {
                sensitivity,
                scenario,
                replay: Replay::new(*settings, policy, apiserver, time),
                answered: Cost::default(),
            });
        }
    }

    fn finish_process(&mut self, account: AccountId) {
        let by_scenario = &mut self.savings[account.index()].by_scenario;
        for scenario in Scenario::ALL {
            by_scenario[scenario.preset][scenario.bound].add_process(&self.replays, scenario);
        }
        self.replays.clear();
        self.last_request = None;
        self.settling = Settling::default();
    }

    fn finish_account(&mut self, account: AccountId) {
        self.savings[account.index()].top_objects = self.objects.take_top();
    }
}

impl Saving {
    /// Adds the results of those replays of one process that represent `scenario`.
    fn add_process(&mut self, replays: &[ScenarioReplay<'_>], scenario: Scenario) {
        // A real sidecar has one engine, in which one health check or rules review serves all
        // resources. So these two count as the maximum over the replays, and not as the sum.
        let mut health_checks = 0;
        let mut reviews_by_namespace = HashMap::<u64, u64>::default();
        for run in replays {
            if run.sensitivity.representative(scenario) != run.scenario {
                continue;
            }
            let own = run.replay.own_requests();
            self.answered += run.answered;
            self.own_requests += own.requests;
            self.own_records += own.records;
            health_checks = own.health_checks.max(health_checks);
            for (&namespace, &count) in &own.reviews_by_namespace {
                let most = reviews_by_namespace.entry(namespace).or_default();
                *most = count.max(*most);
            }
        }
        let reviews: u64 = reviews_by_namespace.values().sum();
        self.own_requests += health_checks + reviews;
        self.own_records += reviews;
    }
}
