//! Times, as logs and their wrappers spell them.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

/// No audit log is from before 2001 or after 2099.
const PLAUSIBLE: std::ops::Range<u64> = 1_000_000_000_000_000..4_102_444_800_000_000;

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// A time that a record can have.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_any(text).filter(|time| PLAUSIBLE.contains(&time.0))
    }

    /// RFC 3339, also with a space for the `T`, with no colon in the zone, and without a zone, which is then UTC. Or a count
    /// since 1970, whose size tells its unit.
    pub fn parse_any(text: &str) -> Option<Self> {
        let text = text.trim();
        let exact = |text: &str| OffsetDateTime::parse(text, &Rfc3339).ok();
        let lenient = || {
            let text = text
                .strip_suffix(" UTC")
                .unwrap_or(text)
                .replacen(' ', "T", 1);
            let colon = || {
                let (hours, minutes) = text.split_at_checked(text.len().checked_sub(2)?)?;
                exact(&format!("{hours}:{minutes}"))
                    .filter(|_| hours.len() > "2000-01-01T00:00:00".len())
            };
            exact(&text)
                .or_else(|| exact(&format!("{text}Z")))
                .or_else(colon)
        };
        let micros = match exact(text).or_else(lenient) {
            Some(time) => u64::try_from(time.unix_timestamp_nanos() / 1000).ok()?,
            None => {
                let count: f64 = text.parse().ok()?;
                let mut scaled = [1e6, 1e3, 1.0, 1e-3]
                    .map(|unit| (count * unit) as u64)
                    .into_iter();
                scaled.find(|micros| PLAUSIBLE.contains(micros))?
            }
        };
        Some(Self(micros))
    }

    /// The first word of a line's prefix that is a time.
    pub fn among_words(prefix: &[u8]) -> Option<Self> {
        let prefix = String::from_utf8_lossy(&prefix[..prefix.len().min(256)]);
        let mut words = prefix.split(|it: char| it.is_whitespace() || "\",[\u{feff}".contains(it));
        words.find_map(|word| (word.len() >= 10).then(|| Self::parse(word))?)
    }

    /// Zero if `earlier` is not.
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
