//! Text for a person at a terminal: tables, amounts, and names that stay names.

use std::{
    fmt::{
        Write, {self},
    },
    io::{
        ErrorKind, Write as _, {self},
    },
    time::Duration,
};

use bytesize::ByteSize;

/// A reader that has had enough, such as `head`, is no failure.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

/// The first `numbers` columns are aligned to the right.
pub fn table<const N: usize>(
    out: &mut impl Write,
    head: [&str; N],
    numbers: usize,
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = std::iter::once(head.map(String::from))
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0).min(u16::MAX.into())
    });
    for row in &rows {
        let pad = |(column, (cell, width)): (usize, (&String, usize))| match column < numbers {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        };
        let cells: Vec<_> = row.iter().zip(widths).enumerate().map(pad).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

/// Names are users' text, and must not move the cursor or turn a line around.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' '..='~' => printable.push(character),
            _ => printable.extend(character.escape_debug()),
        }
    }
    printable
}

pub fn size(bytes: f64) -> String {
    let sign = if bytes <= -1.0 { "-" } else { "" };
    format!("{sign}{}", ByteSize(bytes.abs() as u64).display().iec())
}

/// With cents, and with finer digits where it has them.
pub fn price(amount: f64) -> String {
    std::cmp::max_by_key(format!("${amount}"), dollars(amount), String::len)
}

pub fn dollars(amount: f64) -> String {
    let sign = if amount <= -0.005 { "-" } else { "" };
    format!("{sign}${:.2}", amount.abs())
}

/// Rounded toward zero, so that only all is 100%.
pub fn percent(share: f64) -> String {
    format!("{}%", (100.0 * share) as i64)
}

pub fn seconds(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds as u64)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_direction_characters_are_spelled_out() {
        assert_eq!(
            printable("a\n\u{1b}[2J\u{9b}\u{202e}é\"b\""),
            r#"a\n\u{1b}[2J\u{9b}\u{202e}é"b""#
        );
    }

    #[test]
    fn a_price_is_not_rounded() {
        assert_eq!([0.5, 0.0125].map(price), ["$0.50", "$0.0125"]);
    }

    #[test]
    fn a_net_loss_keeps_its_sign() {
        assert_eq!(size(-2048.0), "-2.0 KiB");
        assert_eq!([dollars(-1.5), dollars(-0.001)], ["-$1.50", "$0.00"]);
        assert_eq!([-0.25, -0.001, 0.999].map(percent), ["-25%", "0%", "99%"]);
    }
}
