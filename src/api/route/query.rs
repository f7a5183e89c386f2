//! Reading a query string as the apiserver does.
//!
//! - Of two parameters with one name, the first counts.
//! - A name may be percent-encoded: `w%61tch` is `watch`.
//! - Go drops a pair that holds a semicolon.
//! - Empty pairs mean nothing. kube-rs sends `?&force=true`, and a bare `?`.

use std::borrow::Cow;

/// A raw query string, without its `?`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a>(pub &'a str);

impl<'a> Query<'a> {
    /// The decoded value of the first parameter called `name`.
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        for pair in self.0.split('&') {
            // Decoding costs time, and only an escape can spell the name in another way.
            let may_have_name = pair.starts_with(name) || has_escaped_name(pair);
            if !may_have_name || pair.contains(';') {
                continue;
            }
            if let Some((key, value)) = form_urlencoded::parse(pair.as_bytes()).next()
                && key == name
            {
                return Some(value);
            }
        }
        None
    }

    /// The label selector and the field selector, as they are written.
    pub fn selectors(self) -> [Option<Cow<'a, str>>; 2] {
        ["labelSelector", "fieldSelector"].map(|name| self.get(name))
    }

    /// Whether the query has `dryRun=All`, so that a write stores nothing.
    pub fn is_dry_run(self) -> bool {
        self.get("dryRun").is_some_and(|value| value == "All")
    }

    /// Whether a read asks for the present state. A read that names a `resourceVersion` accepts a
    /// stale one from the apiserver's cache.
    pub fn is_consistent(self) -> bool {
        self.get("resourceVersion")
            .is_none_or(|version| version.is_empty())
    }

    /// Whether a watch begins with an event for every object, as a streaming list does.
    pub fn has_initial_events(self) -> bool {
        if self.get("sendInitialEvents").is_some() {
            return self.is_set("sendInitialEvents");
        }
        matches!(
            self.get("resourceVersion").as_deref(),
            None | Some("" | "0")
        )
    }

    /// Whether a boolean parameter is on. Any value but `0` and `false` is, even an empty one.
    pub fn is_set(self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    /// The query without the parameters of these names. A name with an escape is not recognised,
    /// so check [`is_unambiguous`](Self::is_plain) first.
    pub fn without(self, names: &[&str]) -> String {
        let kept: Vec<_> = self
            .pairs()
            .filter(|pair| !names.contains(&name_of(pair)))
            .collect();
        kept.join("&")
    }

    /// Whether the query has no semicolon and no escaped name, so that any parser finds the same
    /// parameters in it.
    pub fn is_unambiguous(self) -> bool {
        !self.0.contains(';') && !self.pairs().any(has_escaped_name)
    }

    /// A spelling that the query shares only with queries that differ in order or in `timeout`.
    pub fn canonical(self) -> String {
        // A malformed timeout makes the apiserver refuse the request, so it stays.
        let mut pairs: Vec<_> = self
            .pairs()
            .filter(|pair| !is_valid_timeout(pair))
            .collect();
        // Equal names must keep their order. The sort is stable, but an escape could hide from it
        // that two names are equal.
        if !pairs.iter().copied().any(has_escaped_name) {
            pairs.sort_by_key(|pair| name_of(pair));
        }
        pairs.join("&")
    }

    /// Each `name=value` as it is written.
    fn pairs(self) -> impl Iterator<Item = &'a str> {
        self.0.split('&').filter(|pair| !pair.is_empty())
    }
}

fn name_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}

fn has_escaped_name(pair: &str) -> bool {
    let mut name = pair.bytes().take_while(|byte| *byte != b'=');
    name.any(|byte| byte == b'%')
}

/// Whether `pair` is a `timeout` that Go is sure to accept, such as `timeout=1m30s`.
fn is_valid_timeout(pair: &str) -> bool {
    let Some(mut rest) = pair.strip_prefix("timeout=") else {
        return false;
    };
    while !rest.is_empty() {
        let Some(after) = strip_number_and_unit(rest) else {
            return false;
        };
        rest = after;
    }
    true
}

/// Strips one part of a Go duration, such as `1.5m`, from the start of `text`.
fn strip_number_and_unit(text: &str) -> Option<&str> {
    let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
    let has_sign = number.contains(['+', '-']);
    if has_sign || !matches!(number.parse::<f32>(), Ok(0.0..1e6)) {
        return None;
    }
    // `ms` must be tried before `m`.
    let units = ["ms", "s", "m", "h"];
    units.iter().find_map(|unit| rest.strip_prefix(unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_apiserver_takes_for_a_dry_run_is_one() {
        assert!(Query("a=b&dryRun=All").is_dry_run());
        for query in ["dryRun=", "dryRun=All;x", "xdryRun=All", "a=dryRun=All"] {
            assert!(!Query(query).is_dry_run(), "{query}");
        }
    }
}
