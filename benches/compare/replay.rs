//! A plain HTTP server that plays back a recorded list, or its objects as events, as fast as it is read.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";
pub const HUGE_BYTES: usize = 100_000_000;
/// Above any that the apiserver has given.
pub const FIRST_VERSION: u64 = 1_000_000_000;
pub const EVENTS_A_BURST: usize = 50_000;

pub struct Recordings {
    pub list_bytes: usize,
    list: Vec<u8>,
    huge: Vec<u8>,
    initial_events: Vec<u8>,
    /// Each object's event, before and after its version.
    events: Vec<(String, String)>,
    watches: (mpsc::Sender<TcpStream>, Mutex<mpsc::Receiver<TcpStream>>),
}

/// The server's end of a watch.
pub struct Feed {
    recordings: Arc<Recordings>,
    stream: TcpStream,
    version: u64,
}

impl Recordings {
    pub fn of(list: &Value) -> Self {
        let (text, items) = (list.to_string(), list["items"].as_array().unwrap());
        let (head, rest) = text.split_once(r#""items":["#).unwrap();
        let copies = vec![rest.strip_suffix("]}").unwrap(); HUGE_BYTES.div_ceil(text.len())];
        let huge = format!(r#"{head}"items":[{}]}}"#, copies.join(","));
        let event = |item: &Value| {
            let mut object = json!({"kind": "Deployment", "apiVersion": "apps/v1"});
            json_patch::merge(&mut object, item);
            object["metadata"]["resourceVersion"] = "@".into();
            let event = json!({"type": "MODIFIED", "object": object}).to_string();
            event
                .split_once('@')
                .map(|(before, after)| (before.into(), after.into()))
                .unwrap()
        };
        let events: Vec<(String, String)> = items.iter().map(event).collect();
        let added = events.iter().map(|(before, after)| {
            format!(
                "{}{FIRST_VERSION}{after}\n",
                before.replacen("MODIFIED", "ADDED", 1)
            )
        });
        let added: String = added.collect();
        let (sender, receiver) = mpsc::channel();
        let reply = |body: &str| [HEAD.as_bytes(), &chunk(body), &chunk("")].concat();
        Self {
            list_bytes: text.len(),
            list: reply(&text),
            huge: reply(&huge),
            initial_events: reply(&added.repeat(HUGE_BYTES.div_ceil(added.len()))),
            events,
            watches: (sender, Mutex::new(receiver)),
        }
    }

    /// The watches come in the order in which they were opened.
    pub fn next_feed(self: &Arc<Self>) -> Feed {
        Feed {
            recordings: self.clone(),
            stream: self.watches.1.lock().recv().unwrap(),
            version: FIRST_VERSION,
        }
    }
}

impl Feed {
    /// An event a chunk, each with a new version.
    pub fn next_burst(&mut self) -> Vec<u8> {
        let mut burst = Vec::new();
        for (before, after) in self.recordings.events.iter().cycle().take(EVENTS_A_BURST) {
            self.version += 1;
            burst.extend_from_slice(&chunk(&format!("{before}{}{after}\n", self.version)));
        }
        burst
    }

    pub fn send(&mut self, burst: &[u8]) {
        self.stream.write_all(burst).unwrap();
    }
}

pub fn serve(recordings: Arc<Recordings>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            // The reader reports a reply that was cut short.
            let _ = match head.iter().find_map(|line| line.strip_prefix("x-reply: ")) {
                Some("watch") => stream
                    .write_all(HEAD.as_bytes())
                    .map(|()| drop(recordings.watches.0.send(stream))),
                Some("initial-events") => stream.write_all(&recordings.initial_events),
                Some("huge") => stream.write_all(&recordings.huge),
                _ => stream.write_all(&recordings.list),
            };
        }
    });
    address
}

fn chunk(text: &str) -> Vec<u8> {
    format!("{:x}\r\n{text}\r\n", text.len()).into()
}
