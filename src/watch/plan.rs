//! Which watch to ask for next on one resource, given what RBAC has refused so far. No I/O.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{media::Encoding, route::Verb},
    ledger::{Reason, Scope, WatchId},
    telemetry::WatchState,
    upstream::Link,
};

/// From this many namespaces on, one watch of the whole cluster is cheaper.
const MANY_NAMESPACES: usize = 3;
/// Each refusal is an audit record, so only this many names, and as many wider scopes, are tried
/// unless some are granted.
const TRIES: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const MAX_REFUSALS: usize = 1024;

/// The API version and the encoding that a watch asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flavor {
    pub version: String,
    pub encoding: Encoding,
}

/// An object that a repeated request needs watched.
#[derive(Clone, Debug)]
pub struct Need {
    pub namespace: String,
    pub name: String,
    pub flavor: Flavor,
    /// A watch of another flavor does not do.
    pub is_picky: bool,
}

/// A watch's task, as the registry sees it.
pub struct Slot {
    pub id: WatchId,
    pub scope: Scope,
    pub flavor: Flavor,
    pub state: WatchState,
    pub link: Option<Arc<Link>>,
    pub last_needed: Instant,
    pub needed: Arc<Notify>,
    pub stop: CancellationToken,
}

#[derive(Clone, Copy)]
struct Refusal {
    wait: Duration,
    until: Instant,
}

impl Refusal {
    /// The first waits are short, since an apiserver that is starting refuses everyone.
    fn after(earlier: Option<&Self>, first_wait: Duration, now: Instant) -> Self {
        let wait = earlier.map_or(first_wait, |earlier| (earlier.wait * 4).min(LONGEST_WAIT));
        Self {
            wait,
            until: now + wait,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Choice {
    /// The slot at this index will cover it.
    Wait(usize),
    Start(Scope),
    Refuse(Reason),
}

#[derive(Default)]
pub struct Plan {
    pub slots: Vec<Slot>,
    forbidden: HashMap<Scope, Refusal>,
    unwatchable: Option<Refusal>,
    /// The verbs that the log has named as missing.
    reported: Vec<Verb>,
}

impl Plan {
    pub fn choose(&self, need: &Need, now: Instant) -> Choice {
        let suits = |slot: &Slot| !need.is_picky || slot.flavor == need.flavor;
        let covers = |slot: &Slot| suits(slot) && slot.scope.covers(&need.namespace, &need.name);
        if let Some(index) = self.slots.iter().position(covers) {
            return Choice::Wait(index);
        }
        if self.unwatchable.is_some_and(|refusal| now < refusal.until) {
            return Choice::Refuse(Reason::Unwatchable);
        }
        let namespace = Some(need.namespace.clone()).filter(|namespace| !namespace.is_empty());
        let in_use = self
            .slots
            .iter()
            .filter(|slot| suits(slot))
            .map(|slot| &slot.scope.namespace);
        let is_widespread =
            in_use.chain([&namespace]).collect::<HashSet<_>>().len() >= MANY_NAMESPACES;
        let ladder = [
            is_widespread.then(Scope::default),
            Some(Scope {
                namespace: namespace.clone(),
                name: None,
            }),
            Some(Scope {
                namespace,
                name: Some(need.name.clone()),
            }),
        ];
        for scope in ladder.into_iter().flatten() {
            match self.forbidden.get(&scope) {
                Some(refusal) if now < refusal.until => {}
                Some(_) => return Choice::Start(scope),
                None => match self.tries_left(&scope, now) {
                    0 => {}
                    // Those under way may be granted, and then this one need not be narrower.
                    left if left <= self.starting(&scope) && !self.forbidden.is_empty() => {
                        return Choice::Refuse(Reason::NoWatch);
                    }
                    _ => return Choice::Start(scope),
                },
            }
        }
        Choice::Refuse(Reason::WatchForbidden)
    }

    /// How many more scopes of this width may be refused. Names are counted apart, since a role
    /// with `resourceNames` is refused every namespace.
    fn tries_left(&self, scope: &Scope, now: Instant) -> usize {
        let granted = self
            .slots
            .iter()
            .filter(|slot| slot.state == WatchState::Running);
        let recent = self.forbidden.iter().filter(|(refused, refusal)| {
            are_alike(refused, scope) && now < refusal.until + LONGEST_WAIT
        });
        (TRIES + 2 * granted.count()).saturating_sub(recent.count())
    }

    fn starting(&self, scope: &Scope) -> usize {
        let is_starting =
            |slot: &&Slot| slot.state == WatchState::Starting && are_alike(&slot.scope, scope);
        self.slots.iter().filter(is_starting).count()
    }

    pub fn forbid(&mut self, scope: Scope, now: Instant) {
        if self.forbidden.len() >= MAX_REFUSALS {
            self.forbidden.retain(|_, refusal| now < refusal.until);
        }
        let refusal = Refusal::after(self.forbidden.get(&scope), Duration::from_secs(5), now);
        self.forbidden.insert(scope, refusal);
    }

    /// Whether `verb` is found missing for the first time. One who grants `list` learns of `watch`.
    pub fn is_news(&mut self, verb: Verb) -> bool {
        let is_news = !self.reported.contains(&verb);
        self.reported.extend(is_news.then_some(verb));
        is_news
    }

    pub fn set_unwatchable(&mut self, now: Instant) {
        self.unwatchable = Some(Refusal::after(
            self.unwatchable.as_ref(),
            Duration::from_secs(1),
            now,
        ));
    }

    pub fn granted(&mut self, scope: &Scope) {
        self.unwatchable = None;
        self.forbidden.retain(|refused, _| !scope.includes(refused));
    }

    /// The refused names that nothing else covers: the objects that go unwatched.
    pub fn unwatched(&self) -> usize {
        self.forbidden
            .keys()
            .filter(|scope| scope.name.is_some())
            .count()
    }
}

fn are_alike(one: &Scope, other: &Scope) -> bool {
    one.name.is_some() == other.name.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn need(namespace: &str, name: &str) -> Need {
        let flavor = Flavor {
            version: "v1".into(),
            encoding: Encoding::Json,
        };
        Need {
            namespace: namespace.into(),
            name: name.into(),
            flavor,
            is_picky: false,
        }
    }

    fn scope(namespace: &str, name: &str) -> Scope {
        let part = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Scope {
            namespace: part(namespace),
            name: part(name),
        }
    }

    fn running(scope: Scope) -> Slot {
        Slot {
            id: WatchId(0),
            scope,
            flavor: need("", "").flavor,
            state: WatchState::Running,
            link: None,
            last_needed: Instant::now(),
            needed: Arc::default(),
            stop: CancellationToken::new(),
        }
    }

    #[test]
    fn the_scope_narrows_as_rbac_refuses() {
        let (mut plan, now) = (Plan::default(), Instant::now());
        plan.slots.push(running(scope("a", "")));
        assert_eq!(plan.choose(&need("a", "x"), now), Choice::Wait(0));
        assert_eq!(
            plan.choose(&need("b", "x"), now),
            Choice::Start(scope("b", ""))
        );
        plan.slots.push(running(scope("b", "")));
        for next in [scope("", ""), scope("c", ""), scope("c", "x")] {
            assert_eq!(
                plan.choose(&need("c", "x"), now),
                Choice::Start(next.clone())
            );
            plan.forbid(next, now);
        }
        assert_eq!(
            plan.choose(&need("c", "x"), now),
            Choice::Refuse(Reason::WatchForbidden)
        );
    }

    #[test]
    fn refused_namespaces_do_not_use_up_the_tries_for_names() {
        let (mut plan, now) = (Plan::default(), Instant::now());
        for namespace in 0..20 {
            plan.forbid(scope(&namespace.to_string(), ""), now);
        }
        assert_eq!(
            plan.choose(&need("0", "x"), now),
            Choice::Start(scope("0", "x"))
        );
    }

    #[test]
    fn a_namespace_waits_its_turn_instead_of_narrowing() {
        let (mut plan, now) = (Plan::default(), Instant::now());
        plan.forbid(scope("", ""), now);
        plan.slots.extend((1..TRIES).map(|namespace| Slot {
            state: WatchState::Starting,
            ..running(scope(&namespace.to_string(), ""))
        }));
        let next = need("next", "x");
        assert_eq!(plan.choose(&next, now), Choice::Refuse(Reason::NoWatch));
        plan.slots[0].state = WatchState::Running;
        assert_eq!(plan.choose(&next, now), Choice::Start(scope("next", "")));
    }

    #[test]
    fn a_day_without_the_right_to_watch_costs_few_requests() {
        let (mut plan, start, mut asked) = (Plan::default(), Instant::now(), 0);
        for second in (0..86_400).step_by(30) {
            let now = start + Duration::from_secs(second);
            for name in 0..20 {
                while let Choice::Start(scope) = plan.choose(&need("a", &name.to_string()), now) {
                    plan.forbid(scope, now);
                    asked += 1;
                }
            }
        }
        assert!((24..=180).contains(&asked), "{asked}");
    }
}
