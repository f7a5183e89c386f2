//! Adding up the reports of several proxies.

use std::cmp::Reverse;

use super::{ClassLine, Report, ResourceLine};

impl Report {
    /// Counts and rates add up. The times become the longest, and words that differ, `mixed`.
    pub fn merge(&mut self, other: &Self) {
        for (own, other) in [
            (&mut self.version, &other.version),
            (&mut self.mode, &other.mode),
            (&mut self.audit_profile, &other.audit_profile),
        ] {
            if own != other {
                *own = "mixed".into();
            }
        }
        self.account
            .take_if(|own| other.account.as_ref() != Some(own));
        self.uptime_seconds = self.uptime_seconds.max(other.uptime_seconds);
        self.recent_seconds = self.recent_seconds.max(other.recent_seconds);
        self.saved += other.saved;
        self.forwarded += other.forwarded;
        self.own += other.own;
        self.recent += other.recent;
        self.net_requests_per_day += other.net_requests_per_day;
        self.net_audit_bytes_per_day += other.net_audit_bytes_per_day;
        self.mismatches = self.mismatches.saturating_add(other.mismatches);
        self.coalesced_events = self.coalesced_events.saturating_add(other.coalesced_events);
        for line in &other.classes {
            match self.classes.iter_mut().find(|own| own.class == line.class) {
                Some(own) => own.add(line),
                None => self.classes.push(line.clone()),
            }
        }
        self.merge_resources(&other.resources);
        self.causes.merge(&other.causes);
    }

    fn merge_resources(&mut self, others: &[ResourceLine]) {
        let lines = &mut self.resources;
        lines.extend_from_slice(others);
        // The line with the most forwards comes first, and so gives the top reason.
        lines
            .sort_by_cached_key(|it| (it.verb.clone(), it.resource.clone(), Reverse(it.forwarded)));
        lines.dedup_by(|line, sum| {
            let is_alike = (&line.verb, &line.resource) == (&sum.verb, &sum.resource);
            if is_alike {
                sum.saved = sum.saved.saturating_add(line.saved);
                sum.forwarded = sum.forwarded.saturating_add(line.forwarded);
                sum.saved_audit_bytes =
                    sum.saved_audit_bytes.saturating_add(line.saved_audit_bytes);
            }
            is_alike
        });
        lines.sort_by_key(|line| Reverse(line.requests()));
    }
}

impl ClassLine {
    fn add(&mut self, other: &Self) {
        self.saved += other.saved;
        self.forwarded += other.forwarded;
        self.own += other.own;
        self.recent += other.recent;
        self.flag = self.flag.take().or_else(|| other.flag.clone());
    }
}
