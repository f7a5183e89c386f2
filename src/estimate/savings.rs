//! Replaying each process under each preset and history, and adding up what is answered.

use std::{cmp::Reverse, collections::BTreeSet, io};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    history::{HIGH, LOW, hash},
    replay::{Own, Replay, Step},
    request::Request,
    rights::Rights,
    stages::decode,
    traffic::{Cost, Placed, Tally},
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
    tallies: &'a [Tally],
    saved: Vec<Saved>,
    /// The account and the process that are being replayed.
    current: Option<(u32, u32)>,
    /// Each with its preset and its history. Where the histories agree, the low one stands for both.
    replays: Vec<(usize, usize, Replay<'a>)>,
    objects: HashMap<u64, TopObject>,
}

impl<'a> Savings<'a> {
    pub fn new(presets: &'a Presets, rights: &'a Rights, tallies: &'a [Tally]) -> Self {
        Self {
            presets,
            rights,
            tallies,
            saved: vec![Saved::default(); tallies.len()],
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
            let is_unclear = self.tallies[facts.account as usize].is_unclear;
            for (preset, flags) in self.presets.iter().enumerate() {
                for history in LOW..=if is_unclear[preset] { HIGH } else { LOW } {
                    let replay = Replay::new(flags, self.rights, facts.account, time);
                    self.replays.push((preset, history, replay));
                }
            }
        }
        let (path, saved) = (request.path(), &mut self.saved[facts.account as usize]);
        let route = request.route(&path);
        let (class, mut is_saved) = (Class::of(&route, &path), false);
        for (preset, history, replay) in &mut self.replays {
            let step = Step {
                request,
                path: &path,
                route: &route,
                class,
                passage: passages[*history],
                is_hopeful: *history == HIGH,
            };
            if replay.take(step, time) {
                saved.yields[*preset][*history].answered += Cost::of(&whole);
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
        for (saved, tally) in self.saved.iter_mut().zip(self.tallies) {
            for (yields, is_unclear) in saved.yields.iter_mut().zip(tally.is_unclear) {
                yields[HIGH] = yields[if is_unclear { HIGH } else { LOW }];
            }
        }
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
        for (preset, history, replay) in self.replays.drain(..) {
            let (sum, own) = (
                &mut self.saved[account as usize].yields[preset][history].own,
                replay.finish(),
            );
            sum.requests += own.requests;
            sum.records += own.records;
        }
    }
}
