//! A plain HTTP server that plays back a recorded list or watch as fast as it is read.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
};

const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";

/// A watch is sent an event a chunk.
pub fn serve(list: &[u8], events: &[u8]) -> SocketAddr {
    let (list, watch) = (
        chunked([list]),
        chunked(events.split_inclusive(|byte| *byte == b'\n')),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_watch = head.iter().any(|line| line == "x-reply: watch");
            // h2load reports a reply that was cut short.
            let _ = stream.write_all(if is_watch { &watch } else { &list });
        }
    });
    address
}

fn chunked<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut reply = HEAD.as_bytes().to_vec();
    for chunk in chunks.into_iter().chain([&[][..]]) {
        reply.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    reply
}
