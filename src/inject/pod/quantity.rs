//! Kubernetes resource quantities, read only to be compared.

const SUFFIXES: [(&str, f64); 9] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
];

#[derive(Clone)]
pub struct Quantity {
    pub text: String,
    pub amount: f64,
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let (number, scale) = SUFFIXES
            .iter()
            .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)))
            .unwrap_or((text, 1.0));
        if !number.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return None;
        }
        Some(Self {
            text: text.to_owned(),
            amount: number.parse::<f64>().ok()? * scale,
        })
    }

    pub fn mebibytes(count: u64) -> Self {
        Self {
            text: format!("{count}Mi"),
            amount: count as f64 * f64::from(1 << 20),
        }
    }

    pub fn millicores(count: u32) -> Self {
        Self {
            text: format!("{count}m"),
            amount: f64::from(count) * 1e-3,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_apiserver_would_accept_is_read() {
        let amount = |text| Quantity::parse(text).map(|quantity| quantity.amount);
        assert_eq!(amount("1.5Ki"), Some(1536.0));
        assert_eq!(amount("250m"), Some(0.25));
        assert_eq!(amount("2"), Some(2.0));
        for bad in ["", "Mi", "64MiB", "64 Mi", "-1", "inf", "1.2.3", "1K"] {
            assert_eq!(amount(bad), None, "{bad}");
        }
    }
}
