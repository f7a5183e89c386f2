//! Which watch to ask for next on one resource, given what RBAC has refused so far.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use foldhash::HashSet;

use crate::{
    api::route::Verb,
    engine::types::{Reason, Scope, WatchNeed},
};

/// Each refusal is an audit record. This many buy a namespace and two names.
const FIRST_CREDIT: usize = 3;
/// A granted watch will save more than this, so a role with `resourceNames` can be explored.
const REWARD: usize = 2;
const MOST_CREDIT: usize = 16;
/// The first wait is short, since an apiserver that is starting refuses everyone.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const GROWTH: u32 = 8;
const LONGEST_WAIT: Duration = Duration::from_hours(12);
const MAX_REFUSALS: usize = 1024;

/// A watch that the resource has already.
#[derive(Clone, Copy)]
pub struct Existing<'a> {
    pub scope: &'a Scope,
    pub has_run: bool,
    /// Its form would do.
    pub suits: bool,
}

#[derive(Clone, Copy)]
struct RetryWait {
    length: Duration,
    until: Instant,
}

impl RetryWait {
    fn after(earlier: Option<Self>, now: Instant) -> Self {
        let length = match earlier {
            Some(earlier) => (earlier.length * GROWTH).min(LONGEST_WAIT),
            None => FIRST_WAIT,
        };
        Self {
            length,
            until: now + length,
        }
    }
}

/// What to do about a need.
#[derive(Debug, PartialEq, Eq)]
pub enum Choice {
    Start(Scope),
    /// Ask again once a watch that is starting has been granted or refused.
    Later,
    Refuse(Reason),
}

/// What RBAC has refused on one resource, and how many more tries that allows.
///
/// Tries are paid for with credit. Without credit there is one retry after each wait, and the waits
/// grow. So a resource that may not be watched costs a handful of requests a day.
pub struct Refusals {
    forbidden: HashSet<Scope>,
    credit: usize,
    has_grant: bool,
    next_retry: Option<RetryWait>,
    retrying: Option<Scope>,
    last_refused: Option<Instant>,
    unwatchable: Option<RetryWait>,
    /// The verb that was last refused, and those that the log has named as missing.
    missing: Option<Verb>,
    reported: Vec<Verb>,
    /// The namespaces in which a need has gone without a watch.
    wanted: BTreeSet<String>,
}

impl Default for Refusals {
    fn default() -> Self {
        Self {
            forbidden: HashSet::default(),
            credit: FIRST_CREDIT,
            has_grant: false,
            next_retry: None,
            retrying: None,
            last_refused: None,
            unwatchable: None,
            missing: None,
            reported: Vec::new(),
            wanted: BTreeSet::new(),
        }
    }
}

impl Refusals {
    /// Chooses for a need that none of the `existing` watches covers. `scopes` would meet it,
    /// and go from the widest to the narrowest.
    pub fn choose(
        &mut self,
        existing: &[Existing<'_>],
        need: &WatchNeed,
        scopes: &[Scope],
        now: Instant,
    ) -> Choice {
        if self.unwatchable.is_some_and(|wait| now < wait.until) {
            return Choice::Refuse(Reason::Unwatchable);
        }
        let narrowest = need.scope();
        // A refusal of a wide scope must leave enough to try a narrow one.
        let price = |scope: &Scope| if scope.is_narrow() { 1 } else { 2 };
        let starting = existing.iter().filter(|watch| !watch.has_run);
        let reserved: usize = starting.map(|watch| price(watch.scope)).sum();
        for scope in scopes
            .iter()
            .filter(|scope| !self.forbidden.contains(scope))
        {
            let is_affordable = reserved + price(scope) <= self.credit;
            if reserved > 0 && !(is_affordable && self.has_grant) {
                return Choice::Later;
            } else if is_affordable {
                return Choice::Start(scope.clone());
            }
        }
        if reserved > 0 || !self.is_retry_due(&narrowest, now) {
            if self.wanted.len() < MAX_REFUSALS && !self.wanted.contains(need.key.namespace()) {
                self.wanted.insert(need.key.namespace().into());
            }
            return Choice::Refuse(Reason::WatchForbidden);
        }
        // Any right that covers the need allows this one.
        self.retrying = Some(narrowest.clone());
        Choice::Start(narrowest)
    }

    fn is_retry_due(&self, scope: &Scope, now: Instant) -> bool {
        let Some(wait) = self.next_retry else {
            return true;
        };
        // A scope that was refused before waits longer, so that names without credit go first.
        if self.credit == 0 && self.forbidden.contains(scope) {
            return now >= wait.until + wait.length / 2;
        }
        now >= wait.until
    }

    /// Why a need has no watch while one starts. A retry is likely to be refused like the last.
    pub fn reason_while_starting(&self, starting: &Scope) -> Reason {
        if self.retrying.as_ref() == Some(starting) {
            Reason::WatchForbidden
        } else {
            Reason::NoWatch
        }
    }

    /// The namespaces in which a need has gone without a watch.
    pub fn wanted(&self) -> impl Iterator<Item = &str> {
        self.wanted.iter().map(String::as_str)
    }

    /// Whether RBAC has refused just this scope.
    pub fn has_refused(&self, scope: &Scope) -> bool {
        self.forbidden.contains(scope)
    }

    /// RBAC has refused `verb` on this scope.
    pub fn forbid(&mut self, scope: Scope, verb: Verb, now: Instant) {
        // A refused watch has cost a list and discovery too, so it counts for more.
        let (cost, waits) = match verb {
            Verb::Watch => (FIRST_CREDIT, 2),
            _ => (1, 1),
        };
        self.credit = self.credit.saturating_sub(cost);
        if self.retrying.take_if(|retry| *retry == scope).is_some() {
            for _ in 0..waits {
                self.next_retry = Some(RetryWait::after(self.next_retry, now));
            }
        }
        self.next_retry.get_or_insert(RetryWait::after(None, now));
        self.missing = Some(verb);
        self.last_refused = Some(now);
        if self.forbidden.len() < MAX_REFUSALS {
            self.forbidden.insert(scope);
        }
    }

    /// The missing verb, unless it has been reported. One who grants `list` learns of `watch`.
    pub fn take_unreported_verb(&mut self) -> Option<Verb> {
        let verb = self.missing.filter(|verb| !self.reported.contains(verb))?;
        self.reported.push(verb);
        Some(verb)
    }

    /// The resource has no usable watch, so none is tried for a while.
    pub fn set_unwatchable(&mut self, now: Instant) {
        self.unwatchable = Some(RetryWait::after(self.unwatchable, now));
    }

    /// When RBAC last refused a watch.
    pub fn last_refused(&self) -> Option<Instant> {
        self.last_refused
    }

    /// The role has changed, so all is worth trying again.
    pub fn start_afresh(&mut self) {
        *self = Self {
            reported: std::mem::take(&mut self.reported),
            ..Self::default()
        };
    }

    /// The apiserver has accepted a watch of this scope.
    pub fn granted(&mut self, scope: &Scope) {
        if self.retrying.as_ref() == Some(scope) {
            self.start_afresh();
        }
        self.unwatchable = None;
        self.has_grant = true;
        self.credit = MOST_CREDIT.min(self.credit + REWARD);
        self.forbidden.retain(|refused| !scope.includes(refused));
        self.wanted.retain(|namespace| !scope.covers(namespace, ""));
    }

    /// The refused names that nothing else covers, or 1 for all that there is no credit to try.
    pub fn unwatched(&self) -> usize {
        let names = self.forbidden.iter().filter(|scope| scope.is_narrow());
        names.count().max((self.credit == 0).into())
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::{api::resource::Resource, engine::types::ObjectKey};

    const DAY: u64 = 86_400;

    fn scope(namespace: &str, name: &str) -> Scope {
        need(namespace, name).scope()
    }

    /// For an operator that uses many objects, in few namespaces.
    fn choose(
        refusals: &mut Refusals,
        existing: &[Existing<'_>],
        need: &WatchNeed,
        now: Instant,
    ) -> Choice {
        let scopes = [need.scope().whole_namespace(), need.scope()];
        refusals.choose(existing, need, &scopes, now)
    }

    fn need(namespace: &str, name: &str) -> WatchNeed {
        WatchNeed::in_any_form(ObjectKey::new(Resource::LEASES, namespace, name), "v1")
    }

    fn existing(scopes: &[Scope], has_run: bool) -> Vec<Existing<'_>> {
        let watch = |scope| Existing {
            scope,
            has_run,
            suits: true,
        };
        scopes.iter().map(watch).collect()
    }

    /// The seconds at which watches are tried, if `verb` is refused to sixty names for two days.
    fn tries(namespaces: usize, verb: Verb) -> Vec<u64> {
        let (mut refusals, start, mut tries) = (Refusals::default(), Instant::now(), Vec::new());
        let needs: Vec<_> = (0..60)
            .map(|n| need(&(n % namespaces).to_string(), &n.to_string()))
            .collect();
        for second in (0..600).chain((600..2 * DAY).step_by(600)) {
            let now = start + Duration::from_secs(second);
            for need in &needs {
                while let Choice::Start(scope) = choose(&mut refusals, &[], need, now) {
                    refusals.forbid(scope, verb, now);
                    tries.push(second);
                }
            }
        }
        tries
    }

    #[test]
    fn the_scope_narrows_as_rbac_refuses() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        let scopes = [scope("a", ""), scope("b", "")];
        let running = existing(&scopes, true);
        let choice = choose(&mut refusals, &running[..1], &need("b", "x"), now);
        assert_eq!(choice, Choice::Start(scope("b", "")));
        for next in [scope("c", ""), scope("c", "x")] {
            let choice = choose(&mut refusals, &running, &need("c", "x"), now);
            assert_eq!(choice, Choice::Start(next.clone()));
            refusals.forbid(next, Verb::List, now);
        }
        let choice = choose(&mut refusals, &running, &need("c", "x"), now);
        assert_eq!(choice, Choice::Refuse(Reason::WatchForbidden));
    }

    #[test]
    fn granted_names_pay_for_their_refused_namespaces() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        for namespace in (0..20).map(|n| n.to_string()) {
            refusals.forbid(scope(&namespace, ""), Verb::List, now);
            let choice = choose(&mut refusals, &[], &need(&namespace, "x"), now);
            assert_eq!(choice, Choice::Start(scope(&namespace, "x")));
            refusals.granted(&scope(&namespace, "x"));
        }
    }

    #[test]
    fn watches_are_tried_one_at_a_time_until_one_is_granted() {
        let (mut refusals, now, scopes) = (Refusals::default(), Instant::now(), [scope("a", "")]);
        let starting = existing(&scopes, false);
        assert_eq!(
            choose(&mut refusals, &starting, &need("b", "x"), now),
            Choice::Later
        );
        refusals.granted(&scope("c", ""));
        assert_eq!(
            choose(&mut refusals, &starting, &need("b", "x"), now),
            Choice::Start(scope("b", ""))
        );
    }

    #[test]
    fn a_granted_retry_makes_the_namespace_worth_another_try() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        refusals.forbid(scope("a", ""), Verb::Watch, now);
        let later = now + FIRST_WAIT;
        assert_eq!(
            choose(&mut refusals, &[], &need("a", "x"), later),
            Choice::Start(scope("a", "x"))
        );
        refusals.granted(&scope("a", "x"));
        assert_eq!(
            choose(&mut refusals, &[], &need("a", "y"), later),
            Choice::Start(scope("a", ""))
        );
    }

    #[test]
    fn sixty_unwatchable_names_cost_six_requests_at_first_and_a_handful_a_day() {
        // A refused watch comes after a list, and the first after discovery too.
        for (verb, each, once) in [(Verb::List, 1, 0), (Verb::Watch, 2, 1)] {
            for namespaces in [1, 60] {
                let tries = tries(namespaces, verb);
                let cost =
                    |time: Range<u64>| each * tries.iter().filter(|at| time.contains(at)).count();
                assert!((3..=6).contains(&(once + cost(0..300))), "{tries:?}");
                assert!((1..=6).contains(&cost(300..DAY)), "{tries:?}");
                assert!((1..=4).contains(&cost(DAY..2 * DAY)), "{tries:?}");
            }
        }
    }
}
