//! Follows the renewals of Leases.
//!
//! A standby shares its leader's account, so the two would get sidecars together. The standby would
//! then see only the renewals that the leader's sidecar forwards. Other accounts see every renewal.

use foldhash::HashMap;

use super::transition::{ChangeId, LastChanges, Transition};
use crate::{
    api::route::Route,
    engine::USUAL_STRETCH,
    estimate::{
        accounts::AccountId,
        read::Timestamp,
        request::{RequestFacts, RequestOutcome},
    },
};

/// The Leases that have been written, by a hash of their namespace and name.
#[derive(Default)]
pub struct LeaseHistory(HashMap<u64, HeldLease>);

struct HeldLease {
    /// The account and the process that wrote the Lease last.
    account: AccountId,
    process: u32,
    last_renewal: ChangeId,
    /// The last renewal that a sidecar which stretches the Lease would have forwarded.
    last_forwarded: ChangeId,
    forwarded_at: Timestamp,
}

impl LeaseHistory {
    /// Interprets a request on the Lease `key`. If the request writes it, the change is `change`.
    pub fn add(
        &mut self,
        key: u64,
        facts: &RequestFacts,
        route: &Route<'_>,
        time: Timestamp,
        change: ChangeId,
    ) -> Transition {
        let before = self.as_seen_by(facts.account, key);
        if !route.verb.is_write() || facts.outcome != RequestOutcome::Success {
            return Transition::unchanged(before);
        }
        if let Some(lease) = self.0.get_mut(&key)
            && lease.account == facts.account
            && lease.process == facts.process
            && time.since(lease.forwarded_at) < USUAL_STRETCH
        {
            // The stretch covers this renewal, so it would have had a local answer.
            lease.last_renewal = change;
        } else {
            let lease = HeldLease {
                account: facts.account,
                process: facts.process,
                last_renewal: change,
                last_forwarded: change,
                forwarded_at: time,
            };
            self.0.insert(key, lease);
        }
        Transition::new(before, self.as_seen_by(facts.account, key))
    }

    fn as_seen_by(&self, account: AccountId, key: u64) -> LastChanges {
        match self.0.get(&key) {
            Some(lease) if lease.account == account => {
                LastChanges::of_version(lease.last_forwarded)
            }
            Some(lease) => LastChanges::of_version(lease.last_renewal),
            None => LastChanges::default(),
        }
    }
}
