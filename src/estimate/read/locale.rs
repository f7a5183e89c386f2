//! Reads dates and numbers as a browser or a spreadsheet writes them, in the user's locale.

use time::{Date, Month, Time};

use super::{Timestamp, partial_json::text_of};

/// How `2/3/2025` is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    MonthFirst,
    DayFirst,
}

/// Why a time cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeProblem {
    #[error(
        "Its dates could have the month or the day first. Say which with --date-order mdy or dmy"
    )]
    Ambiguous,
    #[error(
        "Its times have no seconds, as after a spreadsheet has saved them. Use the original export"
    )]
    NoSeconds,
    #[error("Some of its dates contradict --date-order, or the order of day and month in others")]
    OtherOrder,
    #[error("Use the platform's own JSON, or write the times as in 2026-01-31T08:00:00Z")]
    Unreadable,
}

const BEFORE_NOON: [&str; 5] = ["am", "上午", "午前", "오전", "πμ"];
const AFTER_NOON: [&str; 5] = ["pm", "下午", "午後", "오후", "μμ"];
/// Words that some locales put around a time of 24 hours.
const FILLERS: [&str; 7] = ["", "utc", "z", "kl", "klo", "г", "uhr"];
/// A spreadsheet counts days from 30 December 1899.
const SPREADSHEET_DAYS_TO_1970: f64 = 25_569.0;
/// With fewer, a count of days does not have the seconds.
const MIN_DECIMALS_OF_DAYS: usize = 5;

fn digit_groups(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter(|group| !group.is_empty())
        .collect()
}

/// Returns the order of a date that can be read in only one way.
pub fn order_shown_by(text: &str) -> Option<DateOrder> {
    let fits = |order| parse_time(text, Some(order)).is_ok();
    match (fits(DateOrder::MonthFirst), fits(DateOrder::DayFirst)) {
        (true, false) => Some(DateOrder::MonthFirst),
        (false, true) => Some(DateOrder::DayFirst),
        _ => None,
    }
}

/// Parses a time such as `2/25/2025, 9:19:25.391 AM` or `25.02.2025 09:19:25,391`, as UTC.
pub fn parse_time(text: &str, order: Option<DateOrder>) -> Result<Timestamp, TimeProblem> {
    let groups = digit_groups(text);
    let (date, clock) = match groups[..] {
        [days, fraction] if fraction.len() >= MIN_DECIMALS_OF_DAYS => {
            return from_spreadsheet_days(days, fraction).ok_or(TimeProblem::Unreadable);
        }
        [_, _, _] | [_, _, _, _, _] if text.matches(':').count() < 2 => {
            return Err(TimeProblem::NoSeconds);
        }
        [a, b, c, ref clock @ ..] if matches!(clock.len(), 3 | 4) => ([a, b, c], clock),
        _ => return Err(TimeProblem::Unreadable),
    };
    let [year, month, day] = year_month_day(text, date, order)?;
    assemble(text, [year, month, day], clock).ok_or(TimeProblem::Unreadable)
}

fn year_month_day<'a>(
    text: &str,
    [a, b, c]: [&'a str; 3],
    order: Option<DateOrder>,
) -> Result<[&'a str; 3], TimeProblem> {
    if a.len() == 4 {
        return Ok([a, b, c]);
    }
    if c.len() != 4 {
        return Err(TimeProblem::Unreadable);
    }
    // No locale writes the month first between points.
    let has_points = text.starts_with(&format!("{a}."));
    match order {
        Some(DateOrder::MonthFirst) => Ok([c, a, b]),
        Some(DateOrder::DayFirst) => Ok([c, b, a]),
        None if has_points || a == b => Ok([c, b, a]),
        None => Err(TimeProblem::Ambiguous),
    }
}

fn assemble(text: &str, [year, month, day]: [&str; 3], clock: &[&str]) -> Option<Timestamp> {
    let month = Month::try_from(month.parse::<u8>().ok()?).ok()?;
    let date = Date::from_calendar_date(year.parse().ok()?, month, day.parse().ok()?).ok()?;

    let mut hour: u8 = clock[0].parse().ok()?;
    let letters: String = text.chars().filter(|c| c.is_alphabetic()).collect();
    let word = letters.to_lowercase();
    if BEFORE_NOON.contains(&word.as_str()) && hour <= 12 {
        hour %= 12;
    } else if AFTER_NOON.contains(&word.as_str()) && hour <= 12 {
        hour = hour % 12 + 12;
    } else if !FILLERS.contains(&word.as_str()) {
        return None;
    }

    let mut micros = 0;
    if let Some(fraction) = clock.get(3) {
        // After anything but a decimal mark, these digits would be a time zone.
        let (before, _) = text.rsplit_once(fraction)?;
        if !before.ends_with(['.', ',']) {
            return None;
        }
        micros = format!("{fraction:0<6.6}").parse().ok()?;
    }
    let time = Time::from_hms_micro(hour, clock[1].parse().ok()?, clock[2].parse().ok()?, micros);
    let nanos = date
        .with_time(time.ok()?)
        .assume_utc()
        .unix_timestamp_nanos();
    Timestamp(u64::try_from(nanos / 1000).ok()?).if_plausible()
}

fn from_spreadsheet_days(days: &str, fraction: &str) -> Option<Timestamp> {
    let days: f64 = format!("{days}.{fraction}").parse().ok()?;
    let millis = ((days - SPREADSHEET_DAYS_TO_1970) * 86_400e3).round();
    Timestamp((millis * 1e3) as u64).if_plausible()
}

/// Parses a positive whole number from a JSON value. A string may have any locale's separators.
///
/// Sizes and counts are whole, so three digits after a lone separator are thousands.
pub fn parse_count(value: &[u8]) -> Option<u64> {
    let text = text_of(value);
    let is_plain = !value.starts_with(b"\"") || text.contains(['e', 'E']);
    let count = if is_plain {
        text.replace(',', ".").parse::<f64>().ok()? as u64
    } else {
        parse_grouped(&text)?
    };
    (count > 0).then_some(count)
}

/// As [`parse_count`], for a column that a spreadsheet may show with decimals.
pub fn parse_size(value: &[u8]) -> Option<u64> {
    // This could be 700 with decimals, or 700,000.
    if let [whole, "000"] = digit_groups(&text_of(value))[..]
        && whole.len() == 3
    {
        return None;
    }
    parse_count(value)
}

fn parse_grouped(text: &str) -> Option<u64> {
    if text.chars().any(|c| c.is_alphabetic() || c == '-') {
        return None;
    }
    let groups = digit_groups(text);
    let mut separators = text.trim().matches(|c: char| !c.is_ascii_digit());
    let first_separator = separators.next();
    let has_two_kinds = separators.any(|later| Some(later) != first_separator);
    let whole = match groups[..] {
        [first, .., last] if has_two_kinds || last.len() != 3 || first.len() > 3 => {
            &groups[..groups.len() - 1]
        }
        _ => &groups[..],
    };
    whole.concat().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_locales_spelling_of_one_moment_is_that_moment() {
        for text in [
            "2/25/2025, 9:19:25.391 PM",
            "2/25/2025, 9:19:25.391\u{202f}PM",
            "25/02/2025, 9:19:25.391 pm",
            "25/2/2025, 9:19:25,391 p. m.",
            "25/02/2025 21:19:25.391",
            "25.2.2025, 21:19:25,391",
            "25-02-2025 21:19:25.3910000",
            "25.2.2025 klo 21.19.25,391",
            "2025/2/25 下午9:19:25.391",
            "2025. 2. 25. 오후 9:19:25.391",
            "2025-02-25 21:19:25,391",
            "45713,888488322",
        ] {
            let time = parse_time(text, order_shown_by(text));
            assert_eq!(time, Ok(Timestamp(1_740_518_365_391_000)), "{text}");
        }
        let midnight = parse_time("2025/2/25 12:00:01 AM", None).unwrap();
        assert_eq!(midnight.to_string(), "2025-02-25T00:00:01Z");
    }

    #[test]
    fn a_time_that_would_need_a_guess_is_refused() {
        for (text, problem) in [
            ("2/3/2025, 9:19:25.391 AM", TimeProblem::Ambiguous),
            ("2/25/2025 9:19", TimeProblem::NoSeconds),
            ("19:25.4", TimeProblem::NoSeconds),
            ("25 Feb 2025 09:19:25", TimeProblem::Unreadable),
            ("2/25/25 9:19:25", TimeProblem::Unreadable),
            ("25.2.2025 9:19:25 +01", TimeProblem::Unreadable),
            ("25.2.2025 9:19:25 PST", TimeProblem::Unreadable),
            ("31.2.2025 9:19:25", TimeProblem::Unreadable),
        ] {
            assert_eq!(parse_time(text, None), Err(problem), "{text}");
        }
    }

    #[test]
    fn a_size_may_have_any_separators() {
        let parse = |text: &str| parse_size(format!("\"{text}\"").as_bytes());
        for text in [
            "12345",
            "12.345",
            "12,345",
            "12\u{a0}345",
            "12'345",
            "12.345,00",
            "12,345.0",
            "12.345,678",
            "12 345,678",
            "12345.000",
            "1,2345E+04",
        ] {
            assert_eq!(parse(text), Some(12_345), "{text}");
        }
        assert_eq!(["700.000", "12 kB", "-5", ""].map(parse), [None; 4]);
        assert_eq!(parse_count(b"\"700,000\""), Some(700_000));
    }
}
