//! Kubernetes resource quantities, such as `250m` or `64Mi`, read only to be compared.
//!
//! A quantity is a number with either a suffix or an exponent. The apiserver rewrites it in its own
//! spelling, so only the amounts of two quantities can be compared.

use serde_json::Value;

/// Each suffix, and what it multiplies the number by.
const SUFFIXES: [(&str, f64); 12] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
];

/// A quantity, with the spelling that it came in.
#[derive(Clone)]
pub struct Quantity {
    pub text: String,
    /// In the base unit, such as bytes or cores.
    pub amount: f64,
}

impl Quantity {
    /// Reads a quantity. `None` if [`amount`] can't read it.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self {
            text: text.to_owned(),
            amount: amount(text)?,
        })
    }

    /// Reads a quantity in a manifest, where it may be a string or a number.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }
}

/// The amount of a quantity in its base unit. `None` if `text` is no quantity, or has a sign.
pub fn amount(text: &str) -> Option<f64> {
    for (suffix, factor) in SUFFIXES {
        if let Some(number) = text.strip_suffix(suffix) {
            if number.contains('e') {
                return None;
            }
            return Some(unsigned_number(number)? * factor);
        }
    }
    unsigned_number(text)
}

fn unsigned_number(text: &str) -> Option<f64> {
    // Rust's parser would also take a sign, `inf` and `NaN`.
    let is_allowed = |byte: u8| matches!(byte, b'0'..=b'9' | b'.' | b'e');
    if !text.bytes().all(is_allowed) {
        return None;
    }
    text.parse::<f64>().ok().filter(|number| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_apiserver_would_accept_is_read() {
        assert_eq!(amount("1.5Ki"), Some(1536.0));
        assert_eq!(amount("250m"), Some(0.25));
        assert_eq!(amount("2e3"), Some(2000.0));
        for bad in ["", "Mi", "64MiB", "64 Mi", "-1", "inf", "1.2.3", "1K"] {
            assert_eq!(amount(bad), None, "{bad}");
        }
    }
}
