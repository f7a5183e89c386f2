//! What changes with no event: rights, admission and the encryption key. Each change may go unseen
//! for a bounded time, and no longer than until a sign of it passes through.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use super::{Call, Op, Rig, note, server::namespace, wire};
use crate::engine::{Caller, tests::review};

#[derive(Default)]
pub struct Outside {
    /// The operator's rights come from an authorizer that a review can't list.
    pub has_other_authorizer: bool,
    revocation: Option<Change>,
    policy: Option<(Policy, Change)>,
    /// One for each new key.
    keys: Vec<Change>,
    /// When each of the earlier passwords was replaced.
    passwords: Vec<Instant>,
    /// The requests whose last reply was a refusal. Another refusal of one is no news.
    refused: Vec<(Caller, Method, String)>,
    /// Stands for the version of the RoleBinding, and the generation of the webhook.
    edits: u64,
}

#[derive(Clone, Copy)]
struct Change {
    since: Instant,
    is_shown: bool,
}

/// Denies the writes with the verb, subresource and API version of `example`.
#[derive(Clone, Copy)]
struct Policy {
    example: Call,
    picks: Picks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Picks {
    Namespace,
    Object,
}

impl Change {
    fn at(since: Instant) -> Self {
        Self {
            since,
            is_shown: false,
        }
    }

    fn may_be_unseen(self, bound: Duration, now: Instant) -> bool {
        !self.is_shown && now - self.since <= bound
    }
}

impl Policy {
    fn denies(self, call: Call) -> bool {
        let sort = |call: Call| {
            let sent = call.send("");
            (sent.method, sent.path.ends_with("/status"), call.view.is_v2)
        };
        let is_picked = match self.picks {
            Picks::Namespace => namespace(call.name) == namespace(self.example.name),
            Picks::Object => call.name == self.example.name,
        };
        let meets_admission = !matches!(call.op, Op::Get | Op::Delete | Op::DeleteAll);
        meets_admission && is_picked && sort(call) == sort(self.example)
    }
}

impl Outside {
    pub(super) fn has_changed(&self) -> bool {
        self.edits > 0
    }

    pub fn is_revoked(&self) -> bool {
        self.revocation.is_some()
    }

    pub fn has_policy(&self) -> bool {
        self.policy.is_some()
    }

    pub(super) fn password(&self) -> u8 {
        self.passwords.len() as u8
    }

    /// Those that have been in force within `bound`.
    pub(super) fn recent_passwords(
        &self,
        bound: Duration,
        now: Instant,
    ) -> impl Iterator<Item = u8> {
        let outdated = self.passwords.iter().filter(|until| now - **until > bound);
        (outdated.count()..=self.passwords.len()).map(|number| number as u8)
    }

    pub(super) fn refusal(&self, call: Call, caller: Caller) -> Option<u16> {
        if self.is_revoked() && caller == Caller::Operator {
            return Some(403);
        }
        let is_denied = self.policy.is_some_and(|(policy, _)| policy.denies(call));
        is_denied.then_some(400)
    }

    /// A revocation leaves the right to list and watch, so the own watches show nothing of it.
    pub(super) fn review(&self, may_watch: bool) -> Value {
        if self.has_other_authorizer {
            return review::incomplete();
        }
        let mut verbs = review::operator_verbs(may_watch);
        verbs.retain(|verb| !self.is_revoked() || ["list", "watch"].contains(verb));
        review::allowing(&verbs)
    }

    /// The reply to a request that was sent at `sent` passes through.
    pub(super) fn replied(&mut self, call: Call, caller: Caller, code: u16, sent: Instant) {
        let wire::Sent { method, path, .. } = call.send("");
        let request = (caller, method, path);
        let was_refused = self.refused.contains(&request);
        self.refused.retain(|other| *other != request);
        let cause = match code {
            403 => self.revocation.as_mut(),
            400 => self.policy.as_mut().map(|(_, change)| change),
            _ => return,
        };
        self.refused.push(request);
        if let Some(change) = cause {
            change.is_shown |= !was_refused && change.since < sent;
        }
    }
}

impl Rig {
    pub fn set_revoked(&mut self, is_revoked: bool) {
        note!(self, "the operator's role is revoked: {is_revoked}");
        self.outside.revocation = is_revoked.then_some(Change::at(self.now));
        self.outside.edits += 1;
    }

    pub fn deny(&mut self, example: Call, picks: Picks) {
        note!(self, "a policy denies {example:?}, by {picks:?}");
        self.outside.policy = Some((Policy { example, picks }, Change::at(self.now)));
        self.outside.edits += 1;
    }

    pub fn remove_policy(&mut self) {
        note!(self, "the policy goes");
        self.outside.policy = None;
        self.outside.edits += 1;
    }

    pub fn change_password(&mut self) {
        note!(self, "the password changes");
        self.outside.passwords.push(self.now);
        self.outside.edits += 1;
    }

    /// An update that changes nothing now stores its object anew.
    pub fn rotate_key(&mut self) {
        note!(self, "there is a new encryption key");
        for name in self.server.names().collect::<Vec<_>>() {
            self.server
                .stale
                .entry(name)
                .or_insert(self.outside.keys.len());
        }
        self.outside.keys.push(Change::at(self.now));
        self.outside.edits += 1;
    }

    /// Somebody writes the status through an apiserver that has yet to load the new key.
    pub fn write_under_old_key(&mut self, name: usize, status: u8) {
        let before = self.server.version;
        self.interfere(name, Op::SetStatus(status));
        if self.server.version > before {
            self.server.stale.insert(name, self.outside.keys.len());
            self.outside.keys.push(Change::at(self.now));
            self.outside.edits += 1;
        }
    }

    /// One that carries no watch.
    pub fn lose_connection(&mut self) {
        note!(self, "a connection is lost");
        self.lost_connections += 1;
        for key in &mut self.outside.keys {
            key.is_shown = true;
        }
    }

    /// The operator's own watch shows its ClusterRoleBinding.
    pub fn relay_binding(&mut self) {
        self.relay_edit("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings");
        if let Some(change) = &mut self.outside.revocation {
            change.is_shown = true;
        }
    }

    pub fn relay_policy(&mut self) {
        self.relay_edit("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
        if let Some((_, change)) = &mut self.outside.policy {
            change.is_shown = true;
        }
    }

    fn relay_edit(&mut self, collection: &str) {
        note!(self, "the operator's watch shows {collection}");
        let edits = self.outside.edits + 1;
        let metadata = json!({"name": "a", "uid": "1", "generation": edits, "resourceVersion": edits.to_string()});
        let object = json!({"metadata": metadata}).to_string();
        self.relay(collection, "watch=true", &wire::event("MODIFIED", &object));
    }

    /// Checks that nothing that contradicts a local answer has gone unseen for too long.
    pub(super) fn check_outside(&self, call: Call, code: u16) {
        let (interval, now) = (self.settings.verify_interval, self.now);
        if let Some(change) = self.outside.revocation {
            assert!(change.may_be_unseen(interval, now), "the role is revoked");
        }
        if let Some((policy, change)) = self.outside.policy
            && policy.denies(call)
        {
            let bound = match (policy.picks, call.op) {
                (Picks::Namespace, _) | (_, Op::DryRun(_)) => interval,
                (Picks::Object, _) => self.settings.max_age,
            };
            assert!(change.may_be_unseen(bound, now), "a policy denies it");
        }
        if let Some(key) = self.server.stale.get(&call.name)
            && self.server.get(call.name).state.is_some()
            && call.op.is_update()
            && code == 200
        {
            let change = self.outside.keys[*key];
            assert!(
                change.may_be_unseen(interval, now),
                "it would have been stored under the new key"
            );
        }
    }
}
