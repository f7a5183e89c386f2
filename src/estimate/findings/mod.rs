//! Turns the totals of the passes into the output of `kube-hush estimate`.
//!
//! Start at [`LogTotals::into_findings`]. [`output`] has the types, which are the JSON. [`text`] and
//! [`html`] print them, in the same [`words`]. [`flaws`] decides whether a log allows a verdict,
//! [`rates`] converts counts to daily figures, [`advice`] decides what to do about an account, and
//! [`notes`] has the caveats.
//!
//! Invariants: a saving is net of the sidecar's own requests and never negative, and the low end of
//! a range has no more requests than the high end.

mod advice;
mod flaws;
mod floods;
mod html;
mod notes;
mod output;
mod rates;
mod text;
mod words;

use std::{cmp::Reverse, collections::BTreeMap};

use advice::{Advice, Evidence};
pub use flaws::InputFlaws;
use flaws::MIN_LENGTH;
use floods::FloodFinding;
pub use output::Findings;
use output::{AccountFinding, Amount, PerDay, Worth};
use rates::Rates;
pub use text::Layout;

use super::{
    accounts::{Account, AccountId, Accounts, Selection},
    coverage::Coverage,
    floods::{FloodKey, FloodTotals},
    savings::AccountSavings,
    scenario::ByPreset,
    tally::{Category, Tally},
};
use crate::{api::account::ServiceAccount, report::AuditProfile};

/// Everything that the passes over one cluster's log have found.
pub struct LogTotals<'a> {
    pub cluster: Option<String>,
    pub clusters: Vec<String>,
    pub accounts: &'a Accounts,
    pub audit_profile: Option<AuditProfile>,
    pub selection: &'a Selection,
    /// Indexed by account.
    pub tallies: &'a [Tally],
    pub floods: &'a BTreeMap<FloodKey, FloodTotals>,
    /// Indexed by account.
    pub savings: Vec<AccountSavings>,
    /// What the log covers of the time that was asked about.
    pub coverage: &'a Coverage,
    pub flaws: InputFlaws,
}

impl LogTotals<'_> {
    /// Prices and ranks the selected accounts that made any request in the period.
    pub fn into_findings(self, price_per_gb: f64) -> Findings {
        let length = self.coverage.length();
        let requests = self.tallies.iter().map(|it| it.total().requests).sum();
        let undated = self.tallies.iter().map(|it| it.undated).sum();
        let no_verdict = self.flaws.no_verdict(requests, undated, length);
        let floods = self.selected_floods();

        let mut accounts = Vec::new();
        for (id, account) in self.accounts.iter() {
            if self.tallies[id.index()].total().requests == 0 {
                continue;
            }
            let own_floods = floods.iter().filter(|flood| flood.user == account.user);
            let calm_saves = own_floods.map(|flood| flood.calm_saves_high).sum();
            let has_rates = no_verdict.is_none();
            let finding = self.account_finding(id, account, calm_saves, has_rates, price_per_gb);
            accounts.push((id, finding));
        }
        // This order also fixes that of the sums, whatever the order of the log.
        accounts.sort_by_cached_key(|(_, account)| rank(account));
        let total = sum(accounts.iter().map(|(_, account)| account.total));
        accounts.retain(|(id, _)| self.selection.contains(*id));

        let is_unjudged = |(_, it): &&(_, AccountFinding)| it.verdict == Worth::Unknown;
        let unjudged = match no_verdict {
            Some(_) => 0,
            None => accounts.iter().filter(is_unjudged).count(),
        };
        let span = self.coverage.span();
        Findings {
            notes: notes::for_log(&self, &floods, unjudged),
            cluster: self.cluster,
            clusters: self.clusters,
            no_verdict,
            total,
            requests: accounts.iter().map(|(_, it)| it.total.requests).sum(),
            from: span.map(|span| span.first.to_string()),
            to: span.map(|span| span.last.to_string()),
            seconds: length.as_secs_f64(),
            price_per_gb,
            rescued_records: self.flaws.rescued_records,
            unreadable_records: self.flaws.unreadable_records,
            floods,
            accounts: accounts.into_iter().map(|(_, account)| account).collect(),
        }
    }

    /// Returns the floods of the selected accounts, largest first.
    fn selected_floods(&self) -> Vec<FloodFinding> {
        let mut floods = Vec::new();
        for (key, totals) in self.floods {
            if self.selection.contains(key.account) {
                floods.push(FloodFinding::new(key, totals, self.accounts));
            }
        }
        floods.sort_by_cached_key(|it| (Reverse(it.requests), it.user.clone(), it.path.clone()));
        floods
    }

    fn account_finding(
        &self,
        id: AccountId,
        account: &Account,
        calm_saves: u64,
        has_rates: bool,
        price_per_gb: f64,
    ) -> AccountFinding {
        let tally = &self.tallies[id.index()];
        let savings = &self.savings[id.index()];
        let covered = self.coverage.length_for(account.sources);
        // If its own apiserver's log is too short, it gets no verdict and counts in the total at
        // the lowest rate that it can have had in the least length.
        let is_judged = covered >= MIN_LENGTH;
        let rate_time = covered.max(MIN_LENGTH);
        let rates = Rates {
            covered: has_rates.then_some(rate_time),
            price_per_gb,
        };
        let total = rates.amount(tally.total());
        let saved = ByPreset {
            default: rates.saved_range(savings.by_scenario.default, tally),
            quiet: rates.saved_range(savings.by_scenario.quiet, tally),
            stretched: rates.saved_range(savings.by_scenario.stretched, tally),
        };
        let advice = Advice::new(&Evidence {
            kind: account.kind(),
            total: if is_judged { total.per_day } else { None },
            saved: &saved,
            calm_saves,
            pods: advice::pods_at_once(savings.process_time, rate_time),
        });
        let namespace = ServiceAccount::of(&account.user).map(|account| account.namespace);
        AccountFinding {
            user: account.user.clone(),
            namespace: namespace.map(Into::into),
            kind: account.kind(),
            workloads: account.workloads(),
            seconds: covered.as_secs_f64(),
            total,
            split: Category::ALL
                .into_iter()
                .map(|category| (category, rates.amount(tally.cost(category))))
                .collect(),
            errors: tally.errors.clone(),
            creates: tally.creates.clone(),
            saved,
            calm_saves_high: calm_saves,
            assumed_rights: savings.assumed_rights.clone(),
            verdict: advice.worth,
            has_sidecar: account.has_sidecar,
            preset: advice.preset,
            timeline: tally.timeline.clone(),
            command: namespace
                .and_then(|namespace| advice.next_command(account, namespace, self.audit_profile)),
            notes: notes::for_account(account, &saved, &savings.assumed_rights),
            top_objects: savings.top_objects.clone(),
        }
    }
}

fn sum(amounts: impl Iterator<Item = Amount>) -> Amount {
    let mut total = Amount {
        requests: 0,
        bytes: 0,
        per_day: None,
    };
    for amount in amounts {
        total.requests += amount.requests;
        total.bytes += amount.bytes;
        if let Some(per_day) = amount.per_day {
            *total.per_day.get_or_insert_with(PerDay::default) += per_day;
        }
    }
    total
}

/// Returns a key that sorts the advised accounts first: floods, and then the largest saving. The
/// others go by their requests.
fn rank(account: &AccountFinding) -> impl Ord + use<> {
    let saved = account.saved[account.preset];
    let gain = account
        .verdict
        .is_advised()
        .then_some((account.calm_saves_high, saved.low + saved.high));
    (
        account.verdict,
        Reverse(gain),
        Reverse(account.total.requests),
        account.user.clone(),
    )
}
