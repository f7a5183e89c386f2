//! Converts counts over the log to net savings, daily figures and dollars.

use std::time::Duration;

use super::output::{Amount, PerDay, SavedRange};
use crate::{
    estimate::{
        savings::Saving,
        scenario::ByBound,
        tally::{Cost, Tally},
    },
    report::worth::{self, SECONDS_A_DAY},
};

/// What is needed to turn a count into a daily figure with a price.
#[derive(Clone, Copy)]
pub struct Rates {
    /// The time that the counts are of. `None` if the log allows no daily figures.
    pub covered: Option<Duration>,
    pub price_per_gb: f64,
}

impl Rates {
    /// Adds the daily figures to a cost.
    pub fn amount(self, cost: Cost) -> Amount {
        let days = self.covered.map(|time| time.as_secs_f64() / SECONDS_A_DAY);
        Amount {
            requests: cost.requests,
            bytes: cost.bytes,
            per_day: days.map(|days| PerDay {
                requests: cost.requests as f64 / days,
                bytes: cost.bytes as f64 / days,
                dollars: worth::dollars(cost.billed_bytes as f64 / days, self.price_per_gb),
            }),
        }
    }

    /// Returns the net saving of one preset, for the account whose traffic is `tally`.
    pub fn saved_range(self, savings: ByBound<Saving>, tally: &Tally) -> SavedRange {
        let mut low = self.amount(net_saving(savings.low, tally));
        let mut high = self.amount(net_saving(savings.high, tally));
        if low.requests > high.requests {
            // An own watch that only the high bound starts can cost more than it saves.
            std::mem::swap(&mut low, &mut high);
        }
        SavedRange {
            low: low.requests,
            high: high.requests,
            low_bytes: low.bytes,
            high_bytes: high.bytes,
            low_per_day: low.per_day,
            high_per_day: high.per_day,
        }
    }
}

/// Subtracts the sidecar's own requests from the requests that it answers.
fn net_saving(saving: Saving, tally: &Tally) -> Cost {
    let own_bytes = saving.own_records * u64::from(tally.smallest_record.unwrap_or(0));
    let is_billed = tally.total().billed_bytes > 0;
    let own_billed_bytes = if is_billed { own_bytes } else { 0 };
    let answered = saving.answered;
    Cost {
        requests: answered.requests.saturating_sub(saving.own_requests),
        bytes: answered.bytes.saturating_sub(own_bytes),
        billed_bytes: answered.billed_bytes.saturating_sub(own_billed_bytes),
    }
}
