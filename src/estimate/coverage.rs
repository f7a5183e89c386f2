//! The time that a log really covers, which every rate is divided by.
//!
//! That is not the time from its first record to its last. A log may have a stray record from a week
//! before, or lack the files of a night. And each apiserver rotates its own log, so one of them may
//! reach back five hours and another only one.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;

use super::{
    hash::hash,
    period::{Period, Span},
    read::Timestamp,
};

/// A live apiserver logs something every few seconds, so a longer silence is missing data.
const MAX_SILENCE: Duration = Duration::from_mins(5);
/// In a log of bursts, a silence is missing data only if it is this many times the usual one.
const UNUSUAL_SILENCE: u32 = 10;
/// What lasts longer is taken for an export of its own, and not for a burst.
const LONGEST_BURST: Duration = Duration::from_mins(30);
/// A burst weighs as much as it lasts, and a single record this much.
const LEAST_WEIGHT: Duration = Duration::from_secs(1);
/// Less than this is a few scattered records, which show no regular bursts.
const LEAST_WEIGHT_OF_BURSTS: Duration = Duration::from_secs(5);
const MICROS_A_MINUTE: u64 = 60_000_000;
/// How many equal slices the covered time is cut into, for the chart.
pub const SLICES: usize = 60;

/// A set of sources, with one bit for each.
pub type SourceSet = u64;

/// When each source has records. A source is an apiserver if the export names it, and else a file.
#[derive(Default)]
pub struct Sources {
    numbers: HashMap<u64, usize>,
    /// For each source, the span of its records in each minute since 1970.
    minutes: Vec<BTreeMap<u64, Span>>,
}

impl Sources {
    /// Notes a record from the input with the number `input`, and returns its source.
    pub fn add(&mut self, input: usize, apiserver: &str, time: Option<Timestamp>) -> SourceSet {
        let key = match apiserver {
            "" => hash(input),
            name => hash(name),
        };
        // So many sources are small pieces of one stream, and the rest can count as one.
        let next = self.numbers.len().min(SourceSet::BITS as usize - 1);
        let number = match self.numbers.get(&key) {
            Some(number) => *number,
            None if next < self.minutes.len() => next,
            None => {
                self.numbers.insert(key, next);
                self.minutes.push(BTreeMap::new());
                next
            }
        };
        if let Some(time) = time {
            let minute = self.minutes[number].entry(time.0 / MICROS_A_MINUTE);
            minute.or_insert(Span::at(time)).include(time);
        }
        1 << number
    }

    /// Works out what the sources cover of `period`.
    pub fn coverage(&self, period: Period) -> Coverage {
        let minutes = self.minutes.iter().flat_map(BTreeMap::values).copied();
        let busy = join(minutes.clone(), MAX_SILENCE);
        let max_silence = max_silence(&busy);
        let within_period = |spans: Vec<Span>| -> Vec<Span> {
            let clamp = |span: Span| period.clamp(span);
            spans.into_iter().filter_map(clamp).collect()
        };
        let of_source = |minutes: &BTreeMap<u64, Span>| {
            within_period(join(minutes.values().copied(), max_silence))
        };
        let by_source: Vec<_> = self.minutes.iter().map(of_source).collect();
        Coverage {
            spans: within_period(join(minutes, max_silence)),
            busy_time: length(&within_period(busy)),
            beside: by_source
                .iter()
                .map(|it| running_beside(it, &by_source))
                .collect(),
            by_source,
            max_silence,
        }
    }
}

/// Sorts spans, and joins those that are no more than `max_silence` apart.
fn join(spans: impl Iterator<Item = Span>, max_silence: Duration) -> Vec<Span> {
    let mut sorted: Vec<_> = spans.collect();
    sorted.sort_by_key(|span| span.first);
    let mut joined: Vec<Span> = Vec::new();
    for next in sorted {
        match joined.last_mut() {
            Some(last) if next.first.since(last.last) <= max_silence => last.include(next.last),
            _ => joined.push(next),
        }
    }
    joined
}

/// Returns the longest silence that is idle time, and not missing data.
///
/// A log that was filtered to one operator may be only its passes, half an hour apart. Leaving out
/// the time between them would overstate its rate many times.
fn max_silence(busy: &[Span]) -> Duration {
    let weight = |span: &Span| span.length().max(LEAST_WEIGHT);
    let total: Duration = busy.iter().map(weight).sum();
    let longest = busy.iter().map(weight).max().unwrap_or_default();
    if longest >= LONGEST_BURST || 2 * longest >= total || total < LEAST_WEIGHT_OF_BURSTS {
        return MAX_SILENCE;
    }
    // A stray record says nothing of how far apart the bursts are.
    let stray_weight = total.div_f64(10.0 * busy.len() as f64);
    let bursts = Vec::from_iter(busy.iter().filter(|span| weight(span) >= stray_weight));
    let silence = |pair: &[&Span]| pair[1].first.since(pair[0].last);
    let mut silences: Vec<_> = bursts.windows(2).map(silence).collect();
    silences.sort();
    // The strays weigh under a tenth together, and each burst under half. So there are two bursts.
    silences[(silences.len() - 1) / 2] * UNUSUAL_SILENCE
}

/// Returns the sources that run beside this one, and not before or after it as rotated files do.
fn running_beside(source: &[Span], all: &[Vec<Span>]) -> SourceSet {
    let mut beside = 0;
    for (number, other) in all.iter().enumerate() {
        let shorter = length(source).min(length(other));
        if 2 * overlap(source, other) > shorter {
            beside |= 1 << number;
        }
    }
    beside
}

fn overlap(a: &[Span], b: &[Span]) -> Duration {
    let mut total = Duration::ZERO;
    for a in a {
        let later = &b[b.partition_point(|b| b.last < a.first)..];
        for b in later.iter().take_while(|b| b.first < a.last) {
            total += a.last.min(b.last).since(a.first.max(b.first));
        }
    }
    total
}

fn length(spans: &[Span]) -> Duration {
    spans.iter().map(|span| span.length()).sum()
}

/// The times that a cluster's log covers. Each list of spans is in order, and none overlap.
pub struct Coverage {
    spans: Vec<Span>,
    /// The covered time without any silence of over [`MAX_SILENCE`].
    busy_time: Duration,
    by_source: Vec<Vec<Span>>,
    /// For each source, those that run beside it.
    beside: Vec<SourceSet>,
    max_silence: Duration,
}

impl Coverage {
    /// Returns the time that any source covers.
    pub fn length(&self) -> Duration {
        length(&self.spans)
    }

    /// Returns the time in which the requests of an account that is in `own` would have been seen.
    ///
    /// That leaves out the apiservers that ran beside its own, since it was not connected to them.
    /// Earlier and later files count: there the account was idle.
    pub fn length_for(&self, own: SourceSet) -> Duration {
        let has = |set: SourceSet, number: usize| set & (1 << number) != 0;
        let is_elsewhere = |number: usize| !has(own, number) && self.beside[number] & own != 0;
        let numbers = 0..self.by_source.len();
        if !numbers.clone().any(is_elsewhere) {
            return self.length();
        }
        let spans = numbers
            .filter(|number| !is_elsewhere(*number))
            .flat_map(|number| &self.by_source[number]);
        length(&join(spans.copied(), self.max_silence))
    }

    /// Returns the time in long silences that count as covered, because the log is in bursts.
    pub fn between_bursts(&self) -> Duration {
        self.length().saturating_sub(self.busy_time)
    }

    /// Returns `time`, or the start of the next span if it is not covered.
    pub fn first_covered_from(&self, time: Timestamp) -> Timestamp {
        let span = self.spans.get(self.span_index(time));
        span.map_or(time, |span| span.first.max(time))
    }

    /// Returns the time from the start of the first span to the end of the last. Stray records,
    /// which cover no time, are left out unless there are no others.
    pub fn span(&self) -> Option<Span> {
        let mut lasting = self.spans.iter().filter(|span| span.first < span.last);
        let Some(&(mut whole)) = lasting.next() else {
            return self.spans.first().copied();
        };
        if let Some(last) = lasting.next_back() {
            whole.include(last.last);
        }
        Some(whole)
    }

    /// Returns the time between the first record and the last that is not covered.
    pub fn missing(&self) -> Duration {
        let silence = |pair: &[Span]| pair[1].first.since(pair[0].last);
        self.spans.windows(2).map(silence).sum()
    }

    /// Returns the number of the span that `time` is in, or else of the next.
    pub fn span_index(&self, time: Timestamp) -> usize {
        self.spans.partition_point(|span| span.last < time)
    }

    /// Returns which of the [`SLICES`] has `time`, if it is covered.
    pub fn slice_of(&self, time: Timestamp) -> Option<usize> {
        let (earlier, rest) = self.spans.split_at(self.span_index(time));
        let span = rest.first().filter(|span| span.first <= time)?;
        let share = (length(earlier) + time.since(span.first)).div_duration_f64(self.length());
        Some(((share * SLICES as f64) as usize).min(SLICES - 1))
    }
}
