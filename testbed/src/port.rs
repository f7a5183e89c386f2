//! Loopback ports for servers that must be told their port, or must get it back after a restart.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

/// A TCP port that stays free for its holder.
///
/// It lies below the range that the kernel hands out by itself. Holding the UDP port of the same
/// number keeps away every other test bed on the machine.
pub struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        (0..1000)
            .find_map(|_| {
                let number = fastrand::u16(20_000..32_000);
                let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                is_free(number).then_some(Self { number, _claim })
            })
            .expect("no free port on loopback")
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

/// Binds without listening. A child that another test is just spawning holds a copy of every socket
/// until it execs, and a copy that listened would keep the port from its holder.
fn is_free(number: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, number).into()).is_ok()
}
