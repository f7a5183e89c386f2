//! A WebSocket client that shares no code with the proxy.

use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use testbed::{Call, Client, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::versions_of;

pub const TEXT: u8 = 1;
pub const BINARY: u8 = 2;
pub const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;
const FINAL: u8 = 0x80;

/// The example in RFC 6455.
const KEY: &str = "dGhlIHNhbXBsZSBub25jZQ==";
const ACCEPT: &str = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

/// With the headers that fabric8 sends.
pub fn upgrading(call: Call) -> Call {
    call.header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("origin", "https://localhost")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", KEY)
}

pub struct WebSocket(TokioIo<Upgraded>);

impl WebSocket {
    pub async fn open(client: &Client, call: &Call) -> Self {
        let reply = within("an upgrade", client.request(call)).await.unwrap();
        assert_eq!(reply.status(), 101);
        let headers = reply.headers();
        assert_eq!(headers["sec-websocket-accept"], ACCEPT);
        assert_eq!(headers["upgrade"], "websocket");
        assert_eq!(headers["connection"], "Upgrade");
        assert!(!headers.contains_key("sec-websocket-extensions"));
        Self(TokioIo::new(hyper::upgrade::on(reply).await.unwrap()))
    }

    /// The next message, which must come in one frame. `None` once the connection has ended.
    pub async fn next(&mut self) -> Option<(u8, Bytes)> {
        within("a WebSocket frame", async {
            let first = self.0.read_u8().await.ok()?;
            assert_eq!(first & 0xf0, FINAL);
            let length = match self.0.read_u8().await.unwrap() {
                126 => self.0.read_u16().await.unwrap().into(),
                127 => self.0.read_u64().await.unwrap(),
                128.. => panic!("a server's frame is masked"),
                short => short.into(),
            };
            let mut payload = vec![0; length as usize];
            self.0.read_exact(&mut payload).await.unwrap();
            Some((first & 0x0f, payload.into()))
        })
        .await
    }

    /// The next messages must be JSON events with exactly these versions.
    pub async fn expect(&mut self, versions: &[String]) {
        for version in versions {
            let (opcode, event) = self.next().await.expect("a message");
            assert_eq!((opcode, &versions_of(&[event])[0]), (TEXT, version));
        }
    }

    /// Returns once the pong has come, which must be the next frame.
    pub async fn ping(&mut self, payload: &str) {
        self.send(PING, payload.as_bytes()).await;
        assert_eq!(self.next().await, Some((PONG, payload.to_owned().into())));
    }

    /// Returns once the other side has closed too.
    pub async fn close(mut self) {
        self.send(CLOSE, &1000u16.to_be_bytes()).await;
        assert_eq!(self.next().await.map(|(opcode, _)| opcode), Some(CLOSE));
    }

    pub async fn send(&mut self, opcode: u8, payload: &[u8]) {
        let mask = [0x37, 0xfa, 0x21, 0x3d];
        assert!(payload.len() < 126);
        let mut frame = vec![FINAL | opcode, 0x80 | payload.len() as u8];
        frame.extend(mask);
        frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(a, b)| a ^ b));
        self.0.write_all(&frame).await.unwrap();
        self.0.flush().await.unwrap();
    }
}
