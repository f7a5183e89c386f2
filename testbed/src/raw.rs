//! Reading a connection byte by byte, for tests that speak HTTP themselves.

use tokio::io::{AsyncRead, AsyncReadExt};

use super::wait::within;

/// One HTTP/1.1 head, and not a byte more.
pub async fn read_head(socket: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let byte = within("an HTTP head", socket.read_u8()).await;
        head.push(byte.expect("the connection ended within an HTTP head"));
    }
    String::from_utf8(head).unwrap()
}

/// All that arrives until the peer closes, however rudely.
pub async fn read_until_closed(socket: &mut (impl AsyncRead + Unpin)) -> Vec<u8> {
    let mut received = Vec::new();
    let _ = within("the peer to close", socket.read_to_end(&mut received)).await;
    received
}
