//! Turns the totals of the passes into the output of `kube-hush estimate`.
//!
//! Start at [`LogTotals::into_findings`]. [`output`] has the types, which are the JSON, and [`text`]
//! prints them for a terminal. [`rates`] converts counts to daily figures, [`advice`] decides what
//! to do about an account, and [`notes`] words the caveats.
//!
//! Invariants: a saving is net of the sidecar's own requests and never negative, and the low end of
//! a range has no more requests than the high end.

mod advice;
mod floods;
mod notes;
mod output;
mod rates;
mod text;

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use floods::FloodFinding;
use output::AccountFinding;
pub use output::Findings;
use rates::Rates;

use super::{
    accounts::{Account, Accounts, Selection},
    floods::{FloodKey, FloodTotals},
    period::Span,
    savings::AccountSavings,
    scenario::ByPreset,
    tally::{Category, Tally},
};
use crate::api::account::ServiceAccount;

/// Everything that the passes over a log have found.
pub struct LogTotals<'a> {
    pub accounts: &'a Accounts,
    pub selection: &'a Selection,
    /// Indexed by account.
    pub tallies: &'a [Tally],
    pub floods: &'a BTreeMap<FloodKey, FloodTotals>,
    /// Indexed by account.
    pub savings: Vec<AccountSavings>,
    /// The part of the log that was asked about. `None` if no record has a time.
    pub span: Option<Span>,
    pub rescued_records: u64,
    pub unreadable_records: u64,
}

impl LogTotals<'_> {
    /// Prices and ranks the selected accounts that made any request in the period.
    pub fn into_findings(self, price_per_gb: f64) -> Findings {
        let length = self.span.map_or(Duration::ZERO, Span::length);
        let rates = Rates {
            log_length: length,
            price_per_gb,
        };
        let notes = notes::for_log(
            self.tallies,
            length,
            self.rescued_records,
            self.unreadable_records,
        );
        let mut floods = Vec::new();
        for (key, totals) in self.floods {
            if self.selection.contains(key.account) {
                floods.push(FloodFinding::new(key, totals, self.accounts));
            }
        }
        floods.sort_by_cached_key(|flood| {
            (
                Reverse(flood.requests),
                flood.user.clone(),
                flood.path.clone(),
            )
        });
        let mut accounts = Vec::new();
        for ((id, account), savings) in self.accounts.iter().zip(self.savings) {
            let tally = &self.tallies[id.index()];
            if self.selection.contains(id) && tally.total().requests > 0 {
                let own_floods = floods.iter().filter(|flood| flood.user == account.user);
                let calm_saves = own_floods.map(|flood| flood.calm_saves_high).sum();
                accounts.push(account_finding(account, tally, savings, calm_saves, rates));
            }
        }
        accounts.sort_by_cached_key(rank);
        Findings {
            requests: accounts.iter().map(|account| account.total.requests).sum(),
            from: self.span.map(|span| span.first.to_string()),
            to: self.span.map(|span| span.last.to_string()),
            seconds: length.as_secs_f64(),
            price_per_gb,
            rescued_records: self.rescued_records,
            unreadable_records: self.unreadable_records,
            notes,
            floods,
            accounts,
        }
    }
}

fn account_finding(
    account: &Account,
    tally: &Tally,
    savings: AccountSavings,
    calm_saves: u64,
    rates: Rates,
) -> AccountFinding {
    let total = rates.amount(tally.total());
    let saved = ByPreset {
        default: rates.saved_range(savings.by_scenario.default, tally),
        quiet: rates.saved_range(savings.by_scenario.quiet, tally),
        stretched: rates.saved_range(savings.by_scenario.stretched, tally),
    };
    let advice = advice::Advice::new(&saved, calm_saves, total.requests, rates.log_length);
    let namespace = ServiceAccount::of(&account.user).map(|account| account.namespace);
    AccountFinding {
        user: account.user.clone(),
        namespace: namespace.map(Into::into),
        workloads: account.workloads.iter().cloned().collect(),
        total,
        split: Category::ALL
            .into_iter()
            .map(|category| (category, rates.amount(tally.cost(category))))
            .collect(),
        errors: tally.errors.clone(),
        creates: tally.creates.clone(),
        saved,
        calm_saves_high: calm_saves,
        verdict: advice.worth,
        command: advice.next_command(account, namespace),
        notes: notes::for_account(account, &saved, &savings.assumed_rights),
        top_objects: savings.top_objects,
    }
}

/// Returns a key that sorts floods first, and then the largest saving. Ties go by requests, and then by name.
fn rank(account: &AccountFinding) -> impl Ord + use<> {
    let ByPreset { default, quiet, .. } = account.saved;
    (
        Reverse(account.calm_saves_high),
        Reverse(quiet.low + quiet.high),
        Reverse(default.low + default.high),
        Reverse(account.total.requests),
        account.user.clone(),
    )
}
