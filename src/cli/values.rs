//! Parsers for flag values. clap adds the flag's name and the value to their messages.

use std::{
    net::{Ipv4Addr, SocketAddr},
    num::TryFromIntError,
    time::Duration,
};

use crate::api::resource::{BadPattern, ResourcePattern, is_dns_name};

const SHORTEST_DURATION: Duration = Duration::from_millis(1);
const LONGEST_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const SMALLEST_MEMORY: u64 = 64 * 1024;

/// Why a flag's value was refused.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("expected a duration such as 90s or 6h: {0}")]
    NotADuration(#[from] humantime::DurationError),
    #[error("expected a duration between 1ms and 10 years")]
    DurationOutOfRange,
    #[error("expected a size such as 32MiB or 512Ki")]
    NotASize,
    #[error("expected at least 64KiB")]
    SizeTooSmall,
    #[error(transparent)]
    SizeTooLarge(#[from] TryFromIntError),
    #[error("expected an address and a port, such as 127.0.0.1:6444")]
    NotAnAddress,
    #[error("the proxy listens on loopback only, such as 127.0.0.1 or [::1]")]
    NotLoopback,
    #[error("expected RESOURCE[.GROUP]=WINDOW, such as deployments.apps=5s")]
    NotACoalesceRule,
    #[error("expected a namespace's name")]
    NotANamespace,
    #[error(transparent)]
    NotAResource(#[from] BadPattern),
}

/// Parses a duration with a unit, from 1 ms to 10 years.
pub fn duration(text: &str) -> Result<Duration, ValueError> {
    let duration = humantime::parse_duration(text.trim())?;
    if !(SHORTEST_DURATION..=LONGEST_DURATION).contains(&duration) {
        return Err(ValueError::DurationOutOfRange);
    }
    Ok(duration)
}

/// Parses as [`duration`] does, and also accepts zero.
pub fn duration_or_zero(text: &str) -> Result<Duration, ValueError> {
    match humantime::parse_duration(text.trim()) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => duration(text),
    }
}

/// Parses a size of at least 64 KiB into bytes.
pub fn memory(text: &str) -> Result<usize, ValueError> {
    let Ok(size) = text.trim().parse::<bytesize::ByteSize>() else {
        return Err(ValueError::NotASize);
    };
    if size.as_u64() < SMALLEST_MEMORY {
        return Err(ValueError::SizeTooSmall);
    }
    Ok(usize::try_from(size.as_u64())?)
}

/// Parses an IP address and a port. `localhost` stands for 127.0.0.1, and no other name is known.
pub fn address(text: &str) -> Result<SocketAddr, ValueError> {
    let text = text.trim();
    let Some(port) = text.strip_prefix("localhost:") else {
        return text.parse().map_err(|_| ValueError::NotAnAddress);
    };
    let port: u16 = port.parse().map_err(|_| ValueError::NotAnAddress)?;
    Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
}

/// Parses as [`address`] does, and accepts only loopback.
pub fn loopback_address(text: &str) -> Result<SocketAddr, ValueError> {
    let address = address(text)?;
    if !address.ip().is_loopback() {
        return Err(ValueError::NotLoopback);
    }
    Ok(address)
}

/// Accepts only what can be a namespace's name, since it becomes part of a URL.
pub fn namespace(text: &str) -> Result<String, ValueError> {
    if !is_dns_name(text) {
        return Err(ValueError::NotANamespace);
    }
    Ok(text.to_owned())
}

/// Parses `RESOURCE[.GROUP]=WINDOW`.
pub fn coalesce_rule(text: &str) -> Result<(ResourcePattern, Duration), ValueError> {
    let Some((resource, window)) = text.split_once('=') else {
        return Err(ValueError::NotACoalesceRule);
    };
    Ok((resource.parse()?, duration(window)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(duration("1h30m").unwrap(), Duration::from_secs(5400));
        for bad in ["90", "0s", "-1s", "soon", "", "500years"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_are_read_as_kubernetes_and_people_write_them() {
        for text in ["32MiB", "32Mi", "32 mib", "33554432"] {
            assert_eq!(memory(text).unwrap(), 32 << 20, "{text}");
        }
        assert!(memory("32").is_err());
    }

    #[test]
    fn only_loopback_is_listened_on() {
        assert_eq!(
            loopback_address("localhost:1").unwrap(),
            SocketAddr::from(([127, 0, 0, 1], 1))
        );
        assert!(loopback_address("[::1]:1").is_ok());
        assert!(loopback_address("0.0.0.0:1").is_err());
    }
}
