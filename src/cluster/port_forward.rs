//! Reaching a pod's loopback through the apiserver, over WebSocket.

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{SinkExt, StreamExt};
use http::{Request, header};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};
use tower::BoxError;

use crate::{client::Api, terminal::printable};

/// Each message starts with one of these, and each of them first says its port.
const DATA: u8 = 0;
const ERROR: u8 = 1;
const PORT_LENGTH: usize = 2;

/// Carries bytes between `local` and the pod's port, until the pod's end is closed.
pub async fn carry(
    api: &Api,
    pod_path: &str,
    port: u16,
    mut local: DuplexStream,
) -> Result<(), BoxError> {
    let request = Request::get(format!("{pod_path}/portforward?ports={port}"))
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(
            header::SEC_WEBSOCKET_KEY,
            STANDARD.encode(fastrand::u128(..).to_le_bytes()),
        )
        .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io");
    let upgraded = hyper::upgrade::on(api.send(request.body(Vec::new())?).await?).await?;
    let socket = WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, None);
    let (mut socket, mut buffer, mut has_said_port) = (socket.await, [DATA; 1024], [false; 2]);
    loop {
        let message = tokio::select! {
            Ok(length @ 1..) = local.read(&mut buffer[1..]) => {
                socket.send(Message::binary(buffer[..=length].to_vec())).await?;
                continue;
            }
            message = socket.next() => message,
        };
        // Runtimes close without a goodbye. A reply that is cut short shows by its length.
        let Some(Ok(message)) = message else {
            return Ok(());
        };
        let Message::Binary(bytes) = message else {
            continue;
        };
        let [channel @ (DATA | ERROR), payload @ ..] = &*bytes else {
            continue;
        };
        let payload = match std::mem::replace(&mut has_said_port[usize::from(*channel)], true) {
            true => payload,
            false => payload.get(PORT_LENGTH..).unwrap_or_default(),
        };
        match *channel {
            _ if payload.is_empty() => {}
            DATA => local.write_all(payload).await?,
            _ => return Err(printable(String::from_utf8_lossy(payload).trim()).into()),
        }
    }
}
