//! Parses times, in each of the ways that logs and their wrappers write them.

use std::{fmt, ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

/// No audit log is from before 2001 or after 2099.
const PLAUSIBLE_MICROS: Range<u64> = 1_000_000_000_000_000..4_102_444_800_000_000;
/// Microseconds in a second, a millisecond, a microsecond and a nanosecond.
const MICROS_PER_UNIT: [f64; 4] = [1e6, 1e3, 1.0, 1e-3];
/// How much of the start of a line is searched for a time.
const MAX_PREFIX_BYTES: usize = 256;
/// The shortest way to write a time is as seconds since 1970, which takes ten digits.
const MIN_TIME_BYTES: usize = 10;

/// A time, as microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Parses a time as [`Self::parse_any`] does, but only one that an audit record could have.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_any(text)?.if_plausible()
    }

    /// Returns the time if an audit record could have it.
    pub(super) fn if_plausible(self) -> Option<Self> {
        PLAUSIBLE_MICROS.contains(&self.0).then_some(self)
    }

    /// Parses RFC 3339 or a close variant of it, or a count since 1970 in any common unit.
    pub fn parse_any(text: &str) -> Option<Self> {
        let text = text.trim();
        let Some(time) = parse_rfc3339(text).or_else(|| parse_rfc3339_variant(text)) else {
            return parse_unix_time(text);
        };
        let micros = u64::try_from(time.unix_timestamp_nanos() / 1000).ok()?;
        Some(Self(micros))
    }

    /// Returns the first word that is a time in the text before a line's record.
    pub fn find_in_prefix(prefix: &[u8]) -> Option<Self> {
        let prefix = String::from_utf8_lossy(&prefix[..prefix.len().min(MAX_PREFIX_BYTES)]);
        // A time is printable ASCII, so any other character ends a word.
        let is_separator = |c: char| !c.is_ascii_graphic() || matches!(c, '"' | ',' | '[');
        prefix
            .split(is_separator)
            .filter(|word| word.len() >= MIN_TIME_BYTES)
            .find_map(Self::parse)
    }

    /// Returns how long after `earlier` this time is, or zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = std::time::UNIX_EPOCH + Duration::from_micros(self.0);
        humantime::format_rfc3339_seconds(time).fmt(f)
    }
}

fn parse_rfc3339(text: &str) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(text, &Rfc3339).ok()
}

/// Accepts a space for the `T`, a zone without its colon, and no zone at all, which means UTC.
fn parse_rfc3339_variant(text: &str) -> Option<OffsetDateTime> {
    let text = text
        .strip_suffix(" UTC")
        .unwrap_or(text)
        .replacen(' ', "T", 1);
    parse_rfc3339(&text)
        .or_else(|| parse_rfc3339(&format!("{text}Z")))
        .or_else(|| parse_with_compact_zone(&text))
}

/// Parses a time whose zone is written like `+0100`.
fn parse_with_compact_zone(text: &str) -> Option<OffsetDateTime> {
    if text.len() <= "2000-01-01T00:00:00".len() + 2 {
        return None;
    }
    let (up_to_zone_hours, zone_minutes) = text.split_at_checked(text.len() - 2)?;
    parse_rfc3339(&format!("{up_to_zone_hours}:{zone_minutes}"))
}

/// Parses a count since 1970. Its unit is the one that makes the time plausible.
fn parse_unix_time(text: &str) -> Option<Timestamp> {
    let count: f64 = text.parse().ok()?;
    MICROS_PER_UNIT
        .into_iter()
        .map(|unit| (count * unit) as u64)
        .find(|micros| PLAUSIBLE_MICROS.contains(micros))
        .map(Timestamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_moment_is_that_moment() {
        for text in [
            "2026-01-02T03:04:05.5Z",
            "2026-01-02T04:04:05.500000000+01:00",
            "2026-01-02T04:04:05.5+0100",
            "2026-01-02 03:04:05.500",
            "2026-01-02 03:04:05.5 UTC",
            "1767323045.5",
            "1767323045500",
            "1767323045500000000",
        ] {
            assert_eq!(
                Timestamp::parse(text),
                Some(Timestamp(1_767_323_045_500_000)),
                "{text}"
            );
        }
    }

    #[test]
    fn a_day_and_a_month_are_never_guessed() {
        for text in [
            "01/02/2026 03:04:05",
            "0001-01-01T00:00:00Z",
            "12",
            "NaN",
            "",
        ] {
            assert_eq!(Timestamp::parse(text), None, "{text}");
        }
    }
}
