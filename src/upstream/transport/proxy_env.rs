//! `HTTPS_PROXY` and `NO_PROXY`, read as Go's clients read them.

use std::{env, net::IpAddr};

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// The forward proxy that the environment names for `server`.
pub fn proxy_for(server: &Uri) -> Option<String> {
    if server.scheme_str() != Some("https") {
        return None;
    }
    let no_proxy = first_set(["NO_PROXY", "no_proxy"]).unwrap_or_default();
    if is_exempt(server, &no_proxy) {
        return None;
    }
    first_set(["HTTPS_PROXY", "https_proxy"])
}

/// The value of the first of these variables that is set and not empty.
fn first_set(names: [&str; 2]) -> Option<String> {
    let mut values = names.into_iter().filter_map(|name| env::var(name).ok());
    values.find(|value| !value.is_empty())
}

/// Whether `server` is reached directly: it is on loopback, or an entry of `no_proxy` names it.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        return true;
    }
    no_proxy
        .split(',')
        .any(|entry| entry_matches(entry.trim(), server))
}

/// Whether one entry of `NO_PROXY` names `server`. An entry that cannot be read matches nothing.
fn entry_matches(entry: &str, server: &Uri) -> bool {
    if entry == "*" {
        return true;
    }
    // hyper-util's matcher gets the bare host or network. An entry with another port than the
    // server's keeps that port, and so matches nothing.
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let pattern = entry.strip_suffix(&port).unwrap_or(entry);
    let pattern = pattern.trim_matches(['[', ']']).trim_start_matches('*');
    let matcher = Matcher::builder().https("http://any").no(pattern).build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exemptions_are_found_among_entries_that_cannot_be_read() {
        let untidy = "localhost, .svc,,10.*,10.0.0.0/99,<local>,";
        for (server, entry, expected) in [
            ("10.96.0.1", "", false),
            ("10.96.0.1", "*", true),
            ("10.96.0.1", " 10.96.0.1 ", true),
            ("10.96.0.1", "10.96.0.0/12", true),
            ("10.96.0.1", "10.0.0.0/16", false),
            ("10.96.0.1", "10.96.0.1:443", true),
            ("10.96.0.1:6443", "10.96.0.1:443", false),
            ("[fd00::1]", "fd00::/8", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("api.example.com", "example.com", true),
            ("api.example.com", "*.example.com", true),
            ("api.example.com", "ample.com", false),
            ("kubernetes.default.svc", "", true),
            ("127.0.0.2:6443", "", true),
            ("[::1]", "", true),
        ] {
            let url = format!("https://{server}").parse().unwrap();
            let found = is_exempt(&url, &format!("{untidy}{entry}"));
            assert_eq!(found, expected, "{server} with {entry:?}");
        }
    }
}
