//! Reads and writes scalars as kubectl does, which is YAML 1.1: `no` is false and `010` is eight.

use serde_json::{Number, Value};

/// The value of an unquoted scalar.
pub fn resolve(plain: &str) -> Value {
    match plain {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ => parse_number(plain).map_or_else(|| plain.into(), Value::Number),
    }
}

fn parse_number(plain: &str) -> Option<Number> {
    if !plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = plain.replace('_', "").to_lowercase();
    if let Some(integer) = parse_integer(&text) {
        return Some(integer.into());
    }
    Number::from_f64(text.parse().ok()?)
}

/// Parses lower-case `text` with an optional sign and an optional prefix for its radix.
fn parse_integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, radix) = split_radix(unsigned);
    // `from_str_radix` would accept a second sign.
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        Some(-magnitude)
    } else {
        Some(magnitude)
    }
}

fn split_radix(unsigned: &str) -> (&str, u32) {
    for (prefix, radix) in [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)] {
        if let Some(digits) = unsigned.strip_prefix(prefix)
            && !digits.is_empty()
        {
            return (digits, radix);
        }
    }
    (unsigned, 10)
}

/// Spells a string for a block, without quotes where every YAML version reads that as a string.
pub fn in_block(text: &str) -> String {
    if is_simple_quantity(text) || is_safe_without_quotes(text) {
        return text.to_owned();
    }
    // Single quotes need no backslashes, which keeps JSON inside a string readable.
    if text.contains('"') && text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    quoted(text)
}

/// Whether `text` is like `10m` or `128Mi`.
fn is_simple_quantity(text: &str) -> bool {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
    suffix.len() < text.len() && ["m", "Mi", "Gi"].contains(&suffix)
}

/// Whether `text` is a word, a path or a flag in which no character has a meaning in a block.
fn is_safe_without_quotes(text: &str) -> bool {
    let is_word_or_path = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/');
    let is_flag = text.starts_with("--") && !text.starts_with("---");
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,[]".contains(c);
    (is_word_or_path || is_flag)
        && text.chars().all(is_safe)
        && !text.ends_with(':')
        && resolve(text).is_string()
}

/// Spells a string in double quotes, so that it is both JSON and YAML.
pub fn quoted(text: &str) -> String {
    let mut spelling = String::new();
    for c in Value::from(text).to_string().chars() {
        match c {
            // JSON lets these stand raw, where YAML forbids them or takes them for line breaks.
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                spelling += &format!("\\u{:04x}", u32::from(c));
            }
            _ => spelling.push(c),
        }
    }
    spelling
}
