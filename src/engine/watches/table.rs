//! The watches that there are, and which one to start or stop next.

use std::{collections::BTreeMap, time::Instant};

use super::{
    breadth::Breadth,
    context::Context,
    events,
    lifecycle::{End, Watch},
    requests::Step,
    scopes::{Choice, Existing, Refusals},
    target::WatchTarget,
};
use crate::{
    api::{route::Verb, rules_review::Attributes},
    engine::{
        effect::{Notice, WatchEnding, WatchState},
        types::{Reason, RequestId, ResourceKey, Scope, WatchId, WatchNeed},
    },
};

/// Further needs come again with their requests.
const MAX_WAITING: usize = 64;

/// All own watches, and what RBAC has refused.
#[derive(Default)]
pub struct Table {
    /// In the order in which they were started.
    pub watches: Vec<Watch>,
    pub refusals: BTreeMap<ResourceKey, Refusals>,
    breadth: Breadth,
    /// The needs that wait for the outcome of another watch's start.
    waiting: Vec<WatchNeed>,
    last_id: u64,
}

impl Table {
    /// Starts a watch for the need, if none is on its way. Returns why there is none yet.
    pub fn provide(&mut self, need: WatchNeed, cx: &mut Context<'_>) -> Reason {
        let resource = ResourceKey::new(need.key.resource());
        let narrowest = need.scope();
        for watch in &mut self.watches {
            if suits(watch, &need) && watch.target.scope.includes(&narrowest) {
                watch.needed(cx.now);
                return match self.refusals.get(&resource) {
                    Some(refusals) => refusals.reason_while_starting(&watch.target.scope),
                    None => Reason::NoWatch,
                };
            }
        }
        let choice = self.choose(&resource, &need, cx);
        let refusals = self.refusals.entry(resource.clone()).or_default();
        match choice {
            Choice::Refuse(reason) => {
                if reason == Reason::WatchForbidden
                    && let Some(verb) = refusals.take_unreported_verb()
                {
                    cx.outbox.tell(Notice::Forbidden {
                        resource,
                        namespace: need.key.namespace().to_owned(),
                        verb,
                    });
                }
                reason
            }
            Choice::Later => {
                let is_new = (self.waiting.iter())
                    .all(|other| other.key != need.key || other.fields != need.fields);
                if is_new && self.waiting.len() < MAX_WAITING {
                    self.waiting.push(need);
                }
                Reason::NoWatch
            }
            Choice::Start(scope) if self.watches.len() < cx.store.settings.max_watches => {
                let reason = refusals.reason_while_starting(&scope);
                self.start(scope, need, cx);
                reason
            }
            Choice::Start(_) => match self.widening_that_makes_room(&need, cx) {
                Some((scope, need)) => {
                    self.start(scope, need, cx);
                    Reason::NoWatch
                }
                None => {
                    cx.outbox.tell(Notice::NoRoomToWatch { resource });
                    Reason::WatchLimit
                }
            },
        }
    }

    fn choose(&mut self, resource: &ResourceKey, need: &WatchNeed, cx: &mut Context<'_>) -> Choice {
        let mut existing = Vec::new();
        for watch in &self.watches {
            if watch.target.resource == *resource {
                existing.push(Existing {
                    scope: &watch.target.scope,
                    has_run: watch.has_run,
                    suits: suits(watch, need),
                });
            }
        }
        let scopes = self.breadth.scopes_for(need, &existing, cx);
        if scopes.is_empty() {
            return Choice::Refuse(Reason::WatchCostly);
        }
        let refusals = self.refusals.entry(resource.clone()).or_default();
        let choice = refusals.choose(&existing, need, &scopes, cx.now);
        if choice == Choice::Refuse(Reason::WatchForbidden)
            && let Some(refused) = refusals.last_refused()
            && is_granted_since(refused, need, cx)
        {
            refusals.start_afresh();
            return refusals.choose(&existing, need, &scopes, cx.now);
        }
        choice
    }

    /// A wider watch that serves the need in place of another, or that replaces two others. The
    /// table is over its limit by one until that has taken over.
    fn widening_that_makes_room(
        &self,
        need: &WatchNeed,
        cx: &Context<'_>,
    ) -> Option<(Scope, WatchNeed)> {
        if self.watches.len() > cx.store.settings.max_watches {
            return None;
        }
        for watch in &self.watches {
            if watch.need.is_watched_alone {
                continue;
            }
            for scope in [Scope::default(), watch.target.scope.whole_namespace()] {
                if self.breadth.allows(&watch.target.resource, &scope, cx)
                    && self.would_make_room(&watch.target, &scope, need)
                {
                    return Some((scope, watch.need.clone()));
                }
            }
        }
        None
    }

    fn would_make_room(&self, target: &WatchTarget, wider: &Scope, need: &WatchNeed) -> bool {
        let refusals = self.refusals.get(&target.resource);
        if *wider == target.scope || refusals.is_some_and(|refusals| refusals.has_refused(wider)) {
            return false;
        }
        let serves_need = target.resource.resource() == need.key.resource()
            && target.form == need.form
            && wider.covers(need.key.namespace(), need.key.name());
        let is_replaced = |other: &&Watch| {
            other.target.resource == target.resource
                && other.target.form == target.form
                && wider.includes(&other.target.scope)
        };
        serves_need || self.watches.iter().filter(is_replaced).count() > 1
    }

    fn start(&mut self, scope: Scope, need: WatchNeed, cx: &mut Context<'_>) {
        let target = WatchTarget {
            resource: ResourceKey::new(need.key.resource()),
            scope,
            form: need.form.clone(),
            has_status: false,
        };
        self.last_id += 1;
        let mut watch = Watch::new(WatchId(self.last_id), target, need, cx);
        let mut others = self.watches.iter();
        watch.may_take_over = others.any(|other| watch.target.includes(&other.target));
        watch.tick(cx);
        self.watches.push(watch);
    }

    /// Lets each watch do what is due, starts successors, and hands objects over to them.
    pub fn tick(&mut self, cx: &mut Context<'_>) {
        for at in 0..self.watches.len() {
            self.watches[at].tick(cx);
            if let Some(successor) = self.watches[at].renew(WatchId(self.last_id + 1), cx) {
                self.last_id += 1;
                self.watches.push(successor);
            }
            let (earlier, rest) = self.watches.split_at_mut(at);
            let watch = &mut rest[0];
            if watch.may_take_over && watch.state == WatchState::Running {
                for old in earlier {
                    take_over(watch, old, cx);
                }
            }
        }
    }

    /// Takes in what has come of the request `request` of the watch `id`.
    pub fn take_step(&mut self, id: WatchId, request: RequestId, step: Step, cx: &mut Context<'_>) {
        let Some(watch) = self.watches.iter_mut().find(|watch| watch.id == id) else {
            return;
        };
        let had_run = watch.has_run;
        let may_settle_discovery = step.may_settle_discovery();
        watch.take_step(request, step, cx);
        watch.tick(cx);
        if watch.has_run && !had_run {
            let refusals = self.refusals.entry(watch.target.resource.clone());
            refusals.or_default().granted(&watch.target.scope);
            self.provide_waiting(cx);
        }
        if may_settle_discovery {
            for watch in &mut self.watches {
                watch.discovery_settled(request, cx);
            }
        }
    }

    fn provide_waiting(&mut self, cx: &mut Context<'_>) {
        for need in std::mem::take(&mut self.waiting) {
            self.provide(need, cx);
        }
    }

    /// Removes the watches that have ended, and learns from why they have.
    pub fn clear_ended(&mut self, cx: &mut Context<'_>) {
        let ended = self.watches.extract_if(.., |watch| watch.end().is_some());
        let ended: Vec<_> = ended.collect();
        if ended.is_empty() {
            return;
        }
        for watch in ended {
            self.learn_from_end(watch, cx);
        }
        self.provide_waiting(cx);
    }

    fn learn_from_end(&mut self, ended: Watch, cx: &mut Context<'_>) {
        for watch in &mut self.watches {
            // Nothing else would renew it, and it may be on a connection that can't be checked.
            if Some(watch.id) == ended.renews {
                watch.start_over("it cannot be renewed", None, cx);
            }
        }
        let end = ended.end();
        let resource = ended.target.resource;
        let refusals = self.refusals.entry(resource.clone()).or_default();
        match end {
            Some(End::Costly) => {
                self.breadth
                    .pause(resource.clone(), ended.target.scope, cx.now);
                cx.outbox.tell(Notice::CostlyWatch { resource });
            }
            Some(End::Unwatchable) => refusals.set_unwatchable(cx.now),
            Some(End::Forbidden(verb)) => {
                refusals.forbid(ended.target.scope, verb, cx.now);
                // The request that asked for this watch may be served by a narrower one.
                if !ended.has_run {
                    self.provide(ended.need, cx);
                }
            }
            Some(End::Unneeded) | None => {}
        }
    }
}

/// Whether the watch is of the right resource and form for the need.
fn suits(watch: &Watch, need: &WatchNeed) -> bool {
    watch.target.resource.resource() == need.key.resource()
        && (!need.needs_this_form || watch.target.form == need.form)
}

/// Stops `old`, if `new` covers it and can take its objects by now.
fn take_over(new: &mut Watch, old: &mut Watch, cx: &mut Context<'_>) {
    if !new.target.includes(&old.target) {
        return;
    }
    let is_replaced = match cx.store.watches.get(old.id) {
        Some(_) => events::hand_over(cx.store, old.id, new.id, cx.now),
        // It is not open, so no object rests on it.
        None => old.target.form == new.target.form,
    };
    if !is_replaced {
        return;
    }
    if old.open_request().is_some() {
        cx.outbox.tell(Notice::StreamEnded(WatchEnding::Planned));
    }
    new.gain += std::mem::take(&mut old.gain);
    old.stop(End::Unneeded, cx);
}

/// A rules review finds a new role long before the next retry would.
fn is_granted_since(refused: Instant, need: &WatchNeed, cx: &mut Context<'_>) -> bool {
    let key = &need.key;
    let requests = [Verb::List, Verb::Watch]
        .map(|verb| Attributes::of_collection(verb, key.resource(), key.namespace(), key.name()));
    cx.store.rights.are_granted(requests, refused, cx.now)
}
