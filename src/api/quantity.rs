//! Kubernetes resource quantities, read only to be compared.

use serde_json::Value;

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

#[derive(Clone)]
pub struct Quantity {
    pub text: String,
    pub amount: f64,
}

/// `None` if `text` is no quantity, or a negative one.
pub fn amount(text: &str) -> Option<f64> {
    let (number, scale) = SUFFIXES
        .iter()
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)))
        .unwrap_or((text, 1.0));
    let may_have_exponent = number.len() == text.len();
    if !number
        .chars()
        .all(|c| c.is_ascii_digit() || c == '.' || c == 'e' && may_have_exponent)
    {
        return None;
    }
    Some(number.parse::<f64>().ok().filter(|it| it.is_finite())? * scale)
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self {
            text: text.to_owned(),
            amount: amount(text)?,
        })
    }

    /// YAML may spell one as a number.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }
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
