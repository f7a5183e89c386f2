//! Text for a person at a terminal: tables, amounts, and names with their control characters escaped.

use std::{
    fmt,
    io::{self, ErrorKind, Write},
    time::Duration,
};

use bytesize::ByteSize;

/// `format!` panics on a greater width.
const MAX_COLUMN_WIDTH: usize = u16::MAX as usize;

/// Writes `text` to standard output. It is no error if the reader has gone, as `head` does early.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes `head` and `rows` in aligned columns. The cells of `rows` go through [`printable`].
///
/// The first `number_columns` columns are aligned to the right, and the others to the left.
pub fn table<const N: usize>(
    out: &mut impl fmt::Write,
    head: [&str; N],
    number_columns: usize,
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let mut lines = vec![head.map(String::from)];
    lines.extend(rows.map(|row| row.map(|cell| printable(&cell))));
    let widths = column_widths(&lines);
    for line in &lines {
        let mut padded = Vec::new();
        for (column, cell) in line.iter().enumerate() {
            let width = widths[column];
            if column < number_columns {
                padded.push(format!("{cell:>width$}"));
            } else {
                padded.push(format!("{cell:<width$}"));
            }
        }
        writeln!(out, "{}", padded.join("  ").trim_end())?;
    }
    Ok(())
}

fn column_widths<const N: usize>(lines: &[[String; N]]) -> [usize; N] {
    std::array::from_fn(|column| {
        let widest = lines.iter().map(|line| line[column].chars().count()).max();
        widest.unwrap_or(0).min(MAX_COLUMN_WIDTH)
    })
}

/// Escapes the characters that could move the cursor or reverse a line's direction.
///
/// Use it for all text that others have chosen, such as names and error messages.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            // `escape_debug` would also escape quotes and backslashes.
            ' '..='~' => printable.push(character),
            _ => printable.extend(character.escape_debug()),
        }
    }
    printable
}

/// Quotes `text` where need be, so that a shell takes it for one word and expands nothing in it.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@=,+".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}

/// Formats a number of bytes, which may be negative, as in `-2.0 KiB`.
pub fn size(bytes: f64) -> String {
    // What is shown as zero gets no sign.
    let sign = if bytes <= -1.0 { "-" } else { "" };
    format!("{sign}{}", ByteSize(bytes.abs() as u64).display().iec())
}

/// Formats a price with cents, and with more digits if it has them: `$0.50`, `$0.0125`.
pub fn price(amount: f64) -> String {
    let exact = format!("${amount}");
    let with_cents = dollars(amount);
    if exact.len() > with_cents.len() {
        exact
    } else {
        with_cents
    }
}

/// Formats an amount of money, rounded to cents, as in `-$1.50`.
pub fn dollars(amount: f64) -> String {
    // What is shown as zero gets no sign.
    let sign = if amount <= -0.005 { "-" } else { "" };
    format!("{sign}${:.2}", amount.abs())
}

/// Formats a share in whole percent. It rounds toward zero, so that 0.999 does not read as `100%`.
pub fn percent(share: f64) -> String {
    format!("{}%", (100.0 * share) as i64)
}

/// Formats a length of time in whole seconds, as in `17m 38s`.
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
    fn a_word_for_the_shell_stays_one_word() {
        assert_eq!(
            ["arn:a/b", "", "a b", "$(a)'\n"].map(shell_word),
            ["arn:a/b", "''", "'a b'", r"'$(a)'\''\n'"]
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
