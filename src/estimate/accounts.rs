//! The users that a log names, and what its records say of each.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{read::Event, request::clipped_name};
use crate::api::account::workload_of;

/// Later users are counted together, as [`OTHERS`].
const MOST_ACCOUNTS: usize = 50_000;
const OTHERS: &str = "(other users)";
const MOST_WORKLOADS: usize = 8;

#[derive(Default)]
pub struct Account {
    pub user: String,
    /// The first few by name, so that the log's order changes nothing.
    pub workloads: BTreeSet<String>,
    /// It has sent a sidecar's own requests, so the log shows only what that left.
    pub has_sidecar: bool,
    last_pod: String,
}

#[derive(Default)]
pub struct Accounts {
    pub all: Vec<Account>,
    by_user: HashMap<String, u32>,
}

impl Accounts {
    /// Returns the account's place in `all`.
    pub fn note(&mut self, event: &Event<'_>) -> u32 {
        let user = clipped_name(&event.user);
        let at = match self.by_user.get(user) {
            Some(at) => *at,
            None if self.all.len() < MOST_ACCOUNTS => self.add(user),
            None => self
                .by_user
                .get(OTHERS)
                .copied()
                .unwrap_or_else(|| self.add(OTHERS)),
        };
        let (account, pod) = (&mut self.all[at as usize], clipped_name(&event.pod));
        account.has_sidecar |= event.agent.starts_with("kube-hush/");
        if account.last_pod != pod {
            pod.clone_into(&mut account.last_pod);
            account.workloads.extend(workload_of(pod));
            if account.workloads.len() > MOST_WORKLOADS {
                account.workloads.pop_last();
            }
        }
        at
    }

    fn add(&mut self, user: &str) -> u32 {
        let at = self.all.len() as u32;
        self.by_user.insert(user.into(), at);
        self.all.push(Account {
            user: user.into(),
            ..Account::default()
        });
        at
    }

    /// The accounts of exactly these names, or for a name that none has, those that contain it.
    /// An error is a name that fits none.
    pub fn select(&self, names: &[String]) -> Result<Vec<bool>, String> {
        let mut selected = vec![names.is_empty(); self.all.len()];
        for name in names {
            let is_exact = self.by_user.contains_key(name);
            let fits = |it: &Account| {
                if is_exact {
                    it.user == *name
                } else {
                    it.user.contains(name)
                }
            };
            if !self.all.iter().any(fits) {
                return Err(name.clone());
            }
            for (account, is_selected) in self.all.iter().zip(&mut selected) {
                *is_selected |= fits(account);
            }
        }
        Ok(selected)
    }
}

impl Account {
    /// A kubelet, the apiserver itself and the anonymous are no pod.
    pub fn can_have_sidecar(&self) -> bool {
        !self.user.starts_with("system:node:")
            && !matches!(
                &*self.user,
                "system:apiserver" | "system:anonymous" | OTHERS
            )
    }
}
