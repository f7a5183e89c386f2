//! Unquoted scalars as kubectl reads them, which is YAML 1.1: `no` is false and `010` is eight.

use serde_json::Value;

pub fn resolve(plain: &str) -> Value {
    match plain {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ => number(plain).unwrap_or_else(|| plain.into()),
    }
}

fn number(plain: &str) -> Option<Value> {
    if !plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = plain.replace('_', "").to_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (digits, radix) = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))
        .filter(|(digits, _)| !digits.is_empty())
        .unwrap_or((unsigned, 10));
    match i64::from_str_radix(digits, radix) {
        Ok(integer) if digits.starts_with(|c: char| c.is_ascii_hexdigit()) => Some(
            if text.starts_with('-') {
                -integer
            } else {
                integer
            }
            .into(),
        ),
        _ => serde_json::Number::from_f64(text.parse().ok()?).map(Value::Number),
    }
}

/// Spells a string for a block, without quotes where every YAML version reads that as a string.
pub fn in_block(text: &str) -> String {
    let starts_safely = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        || text.starts_with("--") && !text.starts_with("---");
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,[]".contains(c);
    let is_quantity = text.starts_with(|c: char| c.is_ascii_digit())
        && ["m", "Mi", "Gi"].contains(&text.trim_start_matches(|c: char| c.is_ascii_digit()));
    if is_quantity
        || starts_safely
            && text.chars().all(is_safe)
            && !text.ends_with(':')
            && resolve(text).is_string()
    {
        text.to_owned()
    } else if text.contains('"') && text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        quoted(text)
    }
}

/// Spells a string so that it is both JSON and YAML.
pub fn quoted(text: &str) -> String {
    // JSON lets these stand raw, where YAML forbids them or takes them for line breaks.
    let needs_escape = |c| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    let spell = |c| match needs_escape(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => String::from(c),
    };
    Value::from(text).to_string().chars().map(spell).collect()
}
