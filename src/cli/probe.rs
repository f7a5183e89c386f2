//! `kube-hush probe`: asking the sidecar from inside its container whether it serves.
//!
//! The kubelet's own HTTP probes go to the pod's address, which a service mesh redirects.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpStream},
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use clap::Args;

use super::values;

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// The flags of `kube-hush probe`.
#[derive(Args)]
pub struct ProbeFlags {
    /// The port of --admin-listen
    #[arg(long, default_value = "9444")]
    port: u16,

    /// Keep trying for this long
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = values::duration_or_zero)]
    wait: Duration,
}

/// Succeeds once `/livez` has.
pub fn main(flags: &ProbeFlags) -> anyhow::Result<ExitCode> {
    let deadline = Instant::now() + flags.wait;
    while let Err(error) = ask(flags.port) {
        if Instant::now() >= deadline {
            return Err(anyhow!("no proxy serves on port {}: {error}", flags.port));
        }
        sleep(RETRY_PAUSE);
    }
    Ok(ExitCode::SUCCESS)
}

fn ask(port: u16) -> io::Result<()> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
    socket.write_all(b"GET /livez HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
    let mut status_line = *b"HTTP/1.1 ???";
    socket.read_exact(&mut status_line)?;
    if status_line != *b"HTTP/1.1 200" {
        return Err(io::Error::other("/livez has failed"));
    }
    Ok(())
}
