//! A forward proxy that speaks HTTP CONNECT and SOCKS5, and leads to one server only.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::raw::read_head;
use super::server::listen;

const SOCKS_VERSION: u8 = 5;

pub struct ForwardProxy {
    pub address: SocketAddr,
    tunnels: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<()>,
}

impl ForwardProxy {
    pub fn start(target: SocketAddr) -> Self {
        let listener = listen("127.0.0.1:0".parse().unwrap());
        let address = listener.local_addr().unwrap();
        let tunnels = Arc::<Mutex<Vec<String>>>::default();
        let log = tunnels.clone();
        let task = tokio::spawn(async move {
            while let Ok((mut inbound, _)) = listener.accept().await {
                let log = log.clone();
                tokio::spawn(async move {
                    let asked = greet(&mut inbound).await?;
                    log.lock().push(asked);
                    copy_bidirectional(&mut inbound, &mut TcpStream::connect(target).await?).await
                });
            }
        });
        Self {
            address,
            tunnels,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// What each client asked for: the head of its CONNECT, or `SOCKS5 ADDRESS`.
    pub fn tunnels(&self) -> Vec<String> {
        self.tunnels.lock().clone()
    }
}

async fn greet(client: &mut TcpStream) -> io::Result<String> {
    let mut first = [0];
    client.peek(&mut first).await?;
    if first != [SOCKS_VERSION] {
        let head = read_head(client).await;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        return Ok(head);
    }
    let methods = client.read_u16().await? & 0xff;
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[SOCKS_VERSION, 0]).await?;
    assert_eq!(client.read_u32().await?, 0x0501_0001, "a CONNECT to IPv4");
    let (ip, port) = (client.read_u32().await?, client.read_u16().await?);
    client
        .write_all(&[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .await?;
    let asked = SocketAddr::from((ip.to_be_bytes(), port));
    Ok(format!("SOCKS5 {asked}"))
}
