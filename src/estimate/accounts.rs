//! The users that a log names, and what its records say about each.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{coverage::SourceSet, read::Event, truncate::truncate_name};
use crate::{
    api::account::{ServiceAccount, workload_of},
    report::AuditProfile,
};

/// The users after this many are counted together, as [`OTHER_USERS`].
const MAX_ACCOUNTS: usize = 50_000;
const OTHER_USERS: &str = "(other users)";
const MAX_COUNTED_WORKLOADS: usize = 256;
const MAX_NAMED_WORKLOADS: usize = 8;
/// These run each of their controllers under a service account, but outside any workload.
const CONTROL_PLANE_PROGRAMS: [&str; 3] = [
    "kube-controller-manager",
    "cloud-controller-manager",
    "kube-scheduler",
];
const COMMAND_LINE_TOOLS: [&str; 6] = ["kubectl", "oc", "helm", "k9s", "terraform", "hashicorp"];
/// The usual accounts of the pod network's agents. They have `hostNetwork`, which rules out a sidecar.
const NETWORK_AGENTS: [&str; 10] = [
    "kube-proxy",
    "antrea-agent",
    "aws-node",
    "calico-node",
    "canal",
    "cilium",
    "flannel",
    "kindnet",
    "kube-router",
    "weave-net",
];
/// The controller manager's accounts, less any `-controller`, for logs without user agents.
const BUILT_IN_CONTROLLERS: &str = "attachdetach certificate clusterrole-aggregation cronjob \
    daemon-set deployment disruption endpoint endpointslice endpointslicemirroring \
    ephemeral-volume expand generic-garbage-collector horizontal-pod-autoscaler job namespace node \
    persistent-volume-binder pod-garbage-collector pv-protection pvc-protection replicaset \
    replication resourcequota root-ca-cert-publisher route service service-account statefulset ttl \
    ttl-after-finished";

fn is_built_in(service_account: &str) -> bool {
    let name = service_account.trim_end_matches("-controller");
    BUILT_IN_CONTROLLERS.split(' ').any(|known| known == name)
}

/// Identifies an account. Accounts are numbered from 0, in the order in which they are first read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct AccountId(u32);

impl AccountId {
    /// Returns the account's position in any list that is indexed by account.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One user of the apiserver.
#[derive(Default)]
pub struct Account {
    pub user: String,
    /// The records of each of its workloads, by `kind/name`. Past a limit only the first by name are
    /// kept, so that the order of the log changes nothing.
    workloads: BTreeMap<String, u64>,
    /// Whether it has sent a sidecar's own requests. The log then shows only what was forwarded.
    pub has_sidecar: bool,
    /// The sources that have any of its records.
    pub sources: SourceSet,
    has_bodies: bool,
    has_free_records: bool,
    is_controller_manager: bool,
    /// Whether it has used anything but the tools of a person or a pipeline.
    has_own_program: bool,
    /// The pod of the last event, so that the workload is not worked out again for each event.
    last_pod: String,
    last_workload: Option<String>,
}

/// What is behind an account, which decides whether it can have a sidecar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountKind {
    /// A service account that pods use. Only these are advised to try a sidecar.
    Workload,
    /// A kubelet, the apiserver, the scheduler, a controller manager or an agent of the pod network.
    Kubernetes,
    /// A person, or a program that is not known to run in a pod.
    Other,
}

impl Account {
    /// Tells what is behind the account, from its name and its user agents.
    pub fn kind(&self) -> AccountKind {
        let Some(account) = ServiceAccount::of(&self.user) else {
            let is_system = self.user.starts_with("system:") || self.user == OTHER_USERS;
            return if is_system || self.is_controller_manager {
                AccountKind::Kubernetes
            } else {
                AccountKind::Other
            };
        };
        if NETWORK_AGENTS.contains(&account.name) {
            return AccountKind::Kubernetes;
        }
        // A token that names a pod settles it: a virtual cluster's control plane is a workload.
        if !self.workloads.is_empty() {
            return AccountKind::Workload;
        }
        let is_built_in = account.namespace == "kube-system" && is_built_in(account.name);
        if is_built_in || self.is_controller_manager {
            AccountKind::Kubernetes
        } else if self.has_own_program {
            AccountKind::Workload
        } else {
            AccountKind::Other
        }
    }

    /// Returns the busiest workloads of its pods as `kind/name`, in that order.
    pub fn workloads(&self) -> Vec<String> {
        let mut workloads = Vec::from_iter(&self.workloads);
        workloads.sort_by_key(|(_, records)| Reverse(**records));
        workloads.truncate(MAX_NAMED_WORKLOADS);
        Vec::from_iter(workloads.into_iter().map(|(name, _)| name.clone()))
    }

    fn observe(&mut self, event: &Event<'_>) {
        self.has_sidecar |= event.user_agent.starts_with("kube-hush/");
        self.has_bodies |= event.request.is_some() || event.response.is_some();
        self.has_free_records |= event.is_free;
        let program = event.user_agent.split('/').next().unwrap_or_default();
        let program = program.trim_end_matches(".exe");
        self.is_controller_manager |= CONTROL_PLANE_PROGRAMS.contains(&program);
        let is_program = |tool: &&str| tool.eq_ignore_ascii_case(program);
        self.has_own_program |= !COMMAND_LINE_TOOLS.iter().any(is_program);
        self.count_record_of(truncate_name(&event.pod));
    }

    fn count_record_of(&mut self, pod: &str) {
        if self.last_pod != pod {
            pod.clone_into(&mut self.last_pod);
            self.last_workload = workload_of(pod);
        }
        let Some(workload) = &self.last_workload else {
            return;
        };
        if let Some(records) = self.workloads.get_mut(workload) {
            *records += 1;
            return;
        }
        self.workloads.insert(workload.clone(), 1);
        if self.workloads.len() > MAX_COUNTED_WORKLOADS {
            self.workloads.pop_last();
        }
    }
}

/// Every account in the log.
#[derive(Default)]
pub struct Accounts {
    all: Vec<Account>,
    by_user: HashMap<String, AccountId>,
}

/// The accounts that `--user` selects.
pub struct Selection(Vec<bool>);

impl Selection {
    /// Whether the account is selected.
    pub fn contains(&self, account: AccountId) -> bool {
        self.0[account.index()]
    }
}

/// A name given with `--user` that matches no account.
#[derive(Debug, thiserror::Error)]
#[error("--user: the log has no user whose name holds {0:?}")]
pub struct NoSuchUser(String);

impl Accounts {
    /// Records what an event says about its user, and returns the user's account.
    pub fn observe(&mut self, event: &Event<'_>, source: SourceSet) -> AccountId {
        let id = self.find_or_add(truncate_name(&event.user));
        let account = &mut self.all[id.index()];
        account.observe(event);
        account.sources |= source;
        id
    }

    /// Returns the account with this id.
    pub fn get(&self, id: AccountId) -> &Account {
        &self.all[id.index()]
    }

    /// Returns the accounts in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (AccountId, &Account)> {
        (0..).map(AccountId).zip(&self.all)
    }

    /// Returns the audit profile that fits the log, if it is plainly not a sidecar's default.
    pub fn audit_profile(&self) -> Option<AuditProfile> {
        if self.all.iter().any(|account| account.has_free_records) {
            Some(AuditProfile::Gke)
        } else if self.all.iter().any(|account| account.has_bodies) {
            None
        } else {
            Some(AuditProfile::Metadata)
        }
    }

    /// Selects for each name the account with exactly that name, or else all whose name contains
    /// it. Without any names, every account is selected.
    pub fn select(&self, names: &[String]) -> Result<Selection, NoSuchUser> {
        let mut is_selected = vec![names.is_empty(); self.all.len()];
        for name in names {
            if let Some(id) = self.by_user.get(name) {
                is_selected[id.index()] = true;
                continue;
            }
            let mut has_match = false;
            for (id, account) in self.iter() {
                if account.user.contains(name) {
                    is_selected[id.index()] = true;
                    has_match = true;
                }
            }
            if !has_match {
                return Err(NoSuchUser(name.clone()));
            }
        }
        Ok(Selection(is_selected))
    }

    fn find_or_add(&mut self, user: &str) -> AccountId {
        if let Some(id) = self.by_user.get(user) {
            return *id;
        }
        if self.all.len() >= MAX_ACCOUNTS && user != OTHER_USERS {
            return self.find_or_add(OTHER_USERS);
        }
        let id = AccountId(self.all.len() as u32);
        self.by_user.insert(user.into(), id);
        self.all.push(Account {
            user: user.into(),
            ..Account::default()
        });
        id
    }
}
