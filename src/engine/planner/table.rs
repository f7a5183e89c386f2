//! The watches that there are, and which one to start or stop next.

use std::{collections::BTreeMap, time::Instant};

use super::{
    scopes::{Choice, Refusals, Taken},
    slot::{Context, End, Slot},
    target::Target,
};
use crate::{
    api::{route::Verb, rules_review::Attributes},
    engine::{
        coverage::{Need, Scope, WatchId},
        effect::{Notice, WatchEnding, WatchState},
        key::ResourceKey,
        reason::Reason,
    },
};

/// More needs than this come again with their requests.
const MAX_WAITING: usize = 64;

#[derive(Default)]
pub struct Table {
    /// In the order in which they were started.
    pub slots: Vec<Slot>,
    pub refusals: BTreeMap<ResourceKey, Refusals>,
    /// The needs that wait for the outcome of another watch's start.
    waiting: Vec<Need>,
    count: u64,
}

impl Table {
    pub fn provide(&mut self, need: Need, cx: &mut Context<'_>) -> Reason {
        let resource = ResourceKey::new(need.key.resource());
        let (namespace, name) = (need.key.namespace(), need.key.name());
        let suits = |slot: &Slot| {
            slot.target.resource == resource
                && (!need.is_picky || slot.target.flavor == need.flavor)
        };
        if let Some(slot) = self
            .slots
            .iter_mut()
            .find(|slot| suits(slot) && slot.target.scope.covers(namespace, name))
        {
            slot.needed(cx.now);
            let refusals = self.refusals.get(&resource);
            return refusals.map_or(Reason::NoWatch, |it| it.obstacle(&slot.target.scope));
        }
        let taken = self
            .slots
            .iter()
            .filter(|slot| slot.target.resource == resource);
        let taken: Vec<_> = taken
            .map(|slot| Taken {
                scope: &slot.target.scope,
                has_run: slot.has_run,
                suits: suits(slot),
            })
            .collect();
        let refusals = self.refusals.entry(resource.clone()).or_default();
        let mut choice = refusals.choose(&taken, &need, cx.now);
        if choice == Choice::Refuse(Reason::WatchForbidden)
            && let Some(refused) = refusals.last_refused()
            && is_granted_since(refused, &need, cx)
        {
            refusals.start_afresh();
            choice = refusals.choose(&taken, &need, cx.now);
        }
        match choice {
            Choice::Refuse(reason) => {
                if reason == Reason::WatchForbidden
                    && let Some(verb) = refusals.news()
                {
                    let namespace = namespace.to_owned();
                    cx.calls.tell(Notice::Forbidden {
                        resource,
                        namespace,
                        verb,
                    });
                }
                return reason;
            }
            Choice::Later => {
                let is_new = self.waiting.iter().all(|other| other.key != need.key);
                if is_new && self.waiting.len() < MAX_WAITING {
                    self.waiting.push(need);
                }
            }
            Choice::Start(scope) if self.slots.len() < cx.settings.max_watches => {
                let obstacle = refusals.obstacle(&scope);
                self.start(scope, need, cx);
                return obstacle;
            }
            Choice::Start(_) => {
                if !self.make_room(&need, cx) {
                    cx.calls.tell(Notice::NoRoomToWatch { resource });
                    return Reason::WatchLimit;
                }
            }
        }
        Reason::NoWatch
    }

    /// Starts a wider watch that serves the need in place of another, or replaces two others. The
    /// table is over its limit by one until that has taken over.
    fn make_room(&mut self, need: &Need, cx: &mut Context<'_>) -> bool {
        if self.slots.len() > cx.settings.max_watches {
            return false;
        }
        let mut widenings = self.slots.iter().flat_map(|slot| {
            let namespace = slot.target.scope.namespace.clone();
            [
                Scope::default(),
                Scope {
                    namespace,
                    name: None,
                },
            ]
            .map(|scope| (slot, scope))
        });
        let helps = |(slot, scope): &(&Slot, Scope)| {
            let Target {
                resource, flavor, ..
            } = &slot.target;
            let is_allowed = self
                .refusals
                .get(resource)
                .is_none_or(|refusals| refusals.allow(scope));
            let replaced = self
                .slots
                .iter()
                .map(|other| &other.target)
                .filter(|other| {
                    (&other.resource, &other.flavor) == (resource, flavor)
                        && scope.includes(&other.scope)
                });
            let serves_need = (resource.resource(), flavor) == (need.key.resource(), &need.flavor)
                && scope.covers(need.key.namespace(), need.key.name());
            *scope != slot.target.scope
                && !slot.need.is_narrow
                && is_allowed
                && (serves_need || replaced.count() > 1)
        };
        let found = widenings
            .find(helps)
            .map(|(slot, scope)| (scope, slot.need.clone()));
        drop(widenings);
        found
            .map(|(scope, need)| self.start(scope, need, cx))
            .is_some()
    }

    fn start(&mut self, scope: Scope, need: Need, cx: &mut Context<'_>) {
        let (resource, flavor) = (ResourceKey::new(need.key.resource()), need.flavor.clone());
        let target = Target {
            resource,
            scope,
            flavor,
            has_status: false,
        };
        self.count += 1;
        let mut slot = Slot::new(WatchId(self.count), target, need, cx);
        slot.may_take_over = self.slots.iter().any(|other| covers(&slot, other));
        slot.tick(cx);
        self.slots.push(slot);
    }

    pub fn tick(&mut self, cx: &mut Context<'_>) {
        for at in 0..self.slots.len() {
            self.slots[at].tick(cx);
            if let Some(heir) = self.slots[at].renew(WatchId(self.count + 1), cx) {
                self.count += 1;
                self.slots.push(heir);
            }
            let (earlier, rest) = self.slots.split_at_mut(at);
            let Some(heir) = rest
                .first()
                .filter(|slot| slot.may_take_over && slot.state == WatchState::Running)
            else {
                continue;
            };
            for slot in earlier.iter_mut().filter(|slot| covers(heir, slot)) {
                let is_replaced = match cx.ledger.watch(slot.id) {
                    Some(_) => cx.ledger.hand_over(slot.id, heir.id, cx.now),
                    None => slot.target.flavor == heir.target.flavor,
                };
                if is_replaced && slot.stream().is_some() {
                    cx.calls.tell(Notice::StreamEnded(WatchEnding::Planned));
                }
                if is_replaced {
                    slot.stop(End::Unneeded, cx);
                }
            }
        }
    }

    /// For a watch that has opened its first stream.
    pub fn granted(
        &mut self,
        Target {
            resource, scope, ..
        }: &Target,
        cx: &mut Context<'_>,
    ) {
        self.refusals
            .entry(resource.clone())
            .or_default()
            .granted(scope);
        self.provide_waiting(cx);
    }

    fn provide_waiting(&mut self, cx: &mut Context<'_>) {
        for need in std::mem::take(&mut self.waiting) {
            self.provide(need, cx);
        }
    }

    pub fn clear_ended(&mut self, cx: &mut Context<'_>) {
        let ended: Vec<_> = self
            .slots
            .extract_if(.., |slot| slot.end().is_some())
            .collect();
        let has_ended = !ended.is_empty();
        for slot in ended {
            // Nothing else would renew it, and it may be on a connection that can't be checked.
            if let Some(parent) = self.slots.iter_mut().find(|it| Some(it.id) == slot.renews) {
                parent.start_over("it cannot be renewed", None, cx);
            }
            let Target {
                resource, scope, ..
            } = slot.target.clone();
            let refusals = self.refusals.entry(resource).or_default();
            match slot.end() {
                Some(End::Unwatchable) => refusals.set_unwatchable(cx.now),
                Some(End::Forbidden(verb)) => {
                    refusals.forbid(scope, verb, cx.now);
                    // The request that asked for this watch may be served by a narrower one.
                    if !slot.has_run {
                        self.provide(slot.need, cx);
                    }
                }
                Some(End::Unneeded) | None => {}
            }
        }
        if has_ended {
            self.provide_waiting(cx);
        }
    }
}

/// A review finds a new role long before the next retry would.
fn is_granted_since(refused: Instant, need: &Need, cx: &mut Context<'_>) -> bool {
    let key = &need.key;
    let requests = [Verb::List, Verb::Watch]
        .map(|verb| Attributes::of_collection(verb, key.resource(), key.namespace(), key.name()));
    let rights = &mut cx.ledger.verifier.rights;
    rights.are_granted(requests, refused, cx.now)
}

fn covers(wide: &Slot, narrow: &Slot) -> bool {
    wide.target.resource == narrow.target.resource
        && wide.target.scope.includes(&narrow.target.scope)
}
