//! The floods in the output of `estimate`.

use serde::Serialize;

use crate::{
    engine::FloodKind,
    estimate::{
        accounts::{AccountKind, Accounts},
        floods::{FloodKey, FloodTotals},
    },
};

/// One account's flood of one kind on one resource.
#[derive(Serialize)]
pub struct FloodFinding {
    pub kind: FloodKind,
    pub user: String,
    pub verb: &'static str,
    pub resource: String,
    /// With `audit_id`, the first request that is counted.
    pub path: String,
    pub audit_id: String,
    pub objects: u64,
    /// For a pile-up, creates less deletes.
    pub requests: u64,
    pub seconds: f64,
    pub per_second: f64,
    pub code: Option<u16>,
    /// The other user in a fight.
    pub other_writer: Option<String>,
    /// The least and the most of `requests` that `--calm` would save.
    pub calm_saves_low: u64,
    pub calm_saves_high: u64,
}

impl FloodFinding {
    /// Kubernetes' own accounts can have no sidecar, and so save nothing.
    pub fn new(key: &FloodKey, totals: &FloodTotals, accounts: &Accounts) -> Self {
        let account = accounts.get(key.account);
        let saved = |requests: f64| {
            if account.kind() != AccountKind::Kubernetes {
                requests as u64
            } else {
                0
            }
        };
        Self {
            kind: key.kind,
            user: account.user.clone(),
            verb: key.verb,
            resource: key.resource.clone(),
            path: totals.path.clone(),
            audit_id: totals.audit_id.clone(),
            objects: totals.objects,
            requests: totals.requests,
            seconds: totals.duration().as_secs_f64(),
            per_second: totals.per_second(),
            code: key.code,
            other_writer: key.rival.map(|rival| accounts.get(rival).user.clone()),
            calm_saves_low: saved(totals.saved_low),
            calm_saves_high: saved(totals.saved_high),
        }
    }
}
