//! The floods in the output of `estimate`.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::{
    engine::FloodKind,
    estimate::{
        accounts::Accounts,
        floods::{FloodKey, FloodTotals},
    },
    terminal::{percent, printable, seconds},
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
    /// An account that can have no sidecar saves nothing.
    pub fn new(key: &FloodKey, totals: &FloodTotals, accounts: &Accounts) -> Self {
        let account = accounts.get(key.account);
        let saved = |requests: f64| {
            if account.can_have_sidecar() {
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

impl Display for FloodFinding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {}", self.kind.title(), printable(&self.user))?;
        if let Some(other) = &self.other_writer {
            write!(f, " with {}", printable(other))?;
        }
        write!(f, "\n   {} {}", self.verb, printable(&self.path))?;
        if self.objects > 1 && self.kind != FloodKind::PileUp {
            write!(f, " and {} more", self.objects - 1)?;
        }
        if let Some(code) = self.code {
            write!(f, ", failing with {code}")?;
        }
        let what = match self.kind {
            FloodKind::PileUp => "more creates than deletes",
            _ => "requests",
        };
        let duration = seconds(self.seconds);
        writeln!(
            f,
            "\n   {} {what} in {duration}, {:.1} a second",
            self.requests, self.per_second
        )?;

        let most = percent(self.calm_saves_high as f64 / self.requests as f64);
        if self.calm_saves_high == 0 {
            writeln!(f, "   --calm would not slow it.")
        } else if self.calm_saves_low == self.calm_saves_high {
            writeln!(f, "   --calm would save {most} of them.")
        } else {
            writeln!(
                f,
                "   --calm would save up to {most} of them, if the object's events wake the operator."
            )
        }
    }
}
