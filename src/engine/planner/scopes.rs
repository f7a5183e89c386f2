//! Which watch to ask for next on one resource, given what RBAC has refused so far.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::{
    api::route::Verb,
    engine::{coverage::Scope, effect::WatchState, reason::Reason},
};

/// From this many namespaces on, one watch of the whole cluster is cheaper.
const MANY_NAMESPACES: usize = 3;
/// Each refusal is an audit record, so only this many names, and as many wider scopes, are tried
/// unless some are granted.
const TRIES: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const MAX_REFUSALS: usize = 1024;

/// A watch that the resource has already.
#[derive(Clone, Copy)]
pub struct Taken<'a> {
    pub scope: &'a Scope,
    pub state: WatchState,
    /// Its flavor would do.
    pub suits: bool,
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
    Start(Scope),
    Refuse(Reason),
}

#[derive(Default)]
pub struct Refusals {
    forbidden: HashMap<Scope, Refusal>,
    unwatchable: Option<Refusal>,
    /// The verbs that the log has named as missing.
    reported: Vec<Verb>,
}

impl Refusals {
    /// For an object that none of the `taken` watches covers.
    pub fn choose(
        &self,
        taken: &[Taken<'_>],
        (namespace, name): (&str, &str),
        now: Instant,
    ) -> Choice {
        if self.unwatchable.is_some_and(|refusal| now < refusal.until) {
            return Choice::Refuse(Reason::Unwatchable);
        }
        let namespace = Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty());
        let in_use = taken
            .iter()
            .filter(|watch| watch.suits)
            .map(|watch| &watch.scope.namespace);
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
                name: Some(name.to_owned()),
            }),
        ];
        for scope in ladder.into_iter().flatten() {
            match self.forbidden.get(&scope) {
                Some(refusal) if now < refusal.until => {}
                Some(_) => return Choice::Start(scope),
                None => match self.tries_left(taken, &scope, now) {
                    0 => {}
                    // Those under way may be granted, and then this one need not be narrower.
                    left if left <= starting(taken, &scope) && !self.forbidden.is_empty() => {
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
    fn tries_left(&self, taken: &[Taken<'_>], scope: &Scope, now: Instant) -> usize {
        let granted = taken
            .iter()
            .filter(|watch| watch.state == WatchState::Running);
        let recent = self.forbidden.iter().filter(|(refused, refusal)| {
            are_alike(refused, scope) && now < refusal.until + LONGEST_WAIT
        });
        (TRIES + 2 * granted.count()).saturating_sub(recent.count())
    }

    pub fn allow(&self, scope: &Scope, now: Instant) -> bool {
        self.forbidden
            .get(scope)
            .is_none_or(|refusal| refusal.until <= now)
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

fn starting(taken: &[Taken<'_>], scope: &Scope) -> usize {
    let is_starting =
        |watch: &&Taken<'_>| watch.state == WatchState::Starting && are_alike(watch.scope, scope);
    taken.iter().filter(is_starting).count()
}

fn are_alike(one: &Scope, other: &Scope) -> bool {
    one.name.is_some() == other.name.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(namespace: &str, name: &str) -> Scope {
        let part = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Scope {
            namespace: part(namespace),
            name: part(name),
        }
    }

    fn taken(scopes: &[Scope], state: WatchState) -> Vec<Taken<'_>> {
        scopes
            .iter()
            .map(|scope| Taken {
                scope,
                state,
                suits: true,
            })
            .collect()
    }

    #[test]
    fn the_scope_narrows_as_rbac_refuses() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        let scopes = [scope("a", ""), scope("b", "")];
        let running = taken(&scopes, WatchState::Running);
        assert_eq!(
            refusals.choose(&running[..1], ("b", "x"), now),
            Choice::Start(scope("b", ""))
        );
        for next in [scope("", ""), scope("c", ""), scope("c", "x")] {
            assert_eq!(
                refusals.choose(&running, ("c", "x"), now),
                Choice::Start(next.clone())
            );
            refusals.forbid(next, now);
        }
        assert_eq!(
            refusals.choose(&running, ("c", "x"), now),
            Choice::Refuse(Reason::WatchForbidden)
        );
    }

    #[test]
    fn refused_namespaces_do_not_use_up_the_tries_for_names() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        for namespace in 0..20 {
            refusals.forbid(scope(&namespace.to_string(), ""), now);
        }
        assert_eq!(
            refusals.choose(&[], ("0", "x"), now),
            Choice::Start(scope("0", "x"))
        );
    }

    #[test]
    fn a_namespace_waits_its_turn_instead_of_narrowing() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        refusals.forbid(scope("", ""), now);
        let scopes: Vec<_> = (1..TRIES)
            .map(|namespace| scope(&namespace.to_string(), ""))
            .collect();
        let mut watches = taken(&scopes, WatchState::Starting);
        assert_eq!(
            refusals.choose(&watches, ("next", "x"), now),
            Choice::Refuse(Reason::NoWatch)
        );
        watches[0].state = WatchState::Running;
        assert_eq!(
            refusals.choose(&watches, ("next", "x"), now),
            Choice::Start(scope("next", ""))
        );
    }

    #[test]
    fn a_day_without_the_right_to_watch_costs_few_requests() {
        let (mut refusals, start, mut asked) = (Refusals::default(), Instant::now(), 0);
        for second in (0..86_400).step_by(30) {
            let now = start + Duration::from_secs(second);
            for name in 0..20 {
                while let Choice::Start(scope) = refusals.choose(&[], ("a", &name.to_string()), now)
                {
                    refusals.forbid(scope, now);
                    asked += 1;
                }
            }
        }
        assert!((24..=180).contains(&asked), "{asked}");
    }
}
