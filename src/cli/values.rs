//! Parsers for flag values. clap adds the flag's name and the value to their messages.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use crate::api::resource::ResourcePattern;

const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const SMALLEST_LEDGER: u64 = 64 * 1024;

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if (Duration::from_millis(1)..=LONGEST).contains(&duration) => Ok(duration),
        Ok(_) => Err("expected a duration between 1ms and 10 years".into()),
        Err(error) => Err(format!("expected a duration such as 90s or 6h: {error}")),
    }
}

pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => duration(text),
    }
}

pub fn memory(text: &str) -> Result<usize, String> {
    let size: bytesize::ByteSize = text
        .trim()
        .parse()
        .map_err(|_| "expected a size such as 32MiB or 512Ki")?;
    if size.as_u64() < SMALLEST_LEDGER {
        return Err("expected at least 64KiB".into());
    }
    usize::try_from(size.as_u64()).map_err(|error| error.to_string())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port
            .parse()
            .ok()
            .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()),
        None => text.parse().ok(),
    };
    address.ok_or_else(|| "expected an address and a port, such as 127.0.0.1:6444".into())
}

pub fn loopback_address(text: &str) -> Result<SocketAddr, String> {
    Some(address(text)?)
        .filter(|address| address.ip().is_loopback())
        .ok_or_else(|| "the proxy listens on loopback only, such as 127.0.0.1 or [::1]".into())
}

pub fn coalesce_rule(text: &str) -> Result<(ResourcePattern, Duration), String> {
    let (resource, window) = text
        .split_once('=')
        .ok_or("expected RESOURCE[.GROUP]=WINDOW, such as deployments.apps=5s")?;
    Ok((
        resource
            .parse::<ResourcePattern>()
            .map_err(|error| error.to_string())?,
        duration(window)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_secs(5400)));
        for bad in ["90", "0s", "-1s", "soon", "", "500years"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_are_read_as_kubernetes_and_people_write_them() {
        for text in ["32MiB", "32Mi", "32 mib", "33554432"] {
            assert_eq!(memory(text), Ok(32 << 20), "{text}");
        }
        assert!(memory("32").is_err());
    }

    #[test]
    fn only_loopback_is_listened_on() {
        assert_eq!(
            loopback_address("localhost:1"),
            Ok(([127, 0, 0, 1], 1).into())
        );
        assert!(loopback_address("[::1]:1").is_ok());
        assert!(loopback_address("0.0.0.0:1").is_err());
    }
}
