//! A model apiserver: one history of changes, and watches that send it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use crate::{
    api::{media::Encoding, protobuf::put},
    engine::ConnectionId,
};

/// All that decides which bytes a watch gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Question {
    /// Selects the objects whose name has this parity.
    pub selector: Option<u64>,
    pub bookmarks: bool,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: &'static str,
    pub version: u64,
    name: u64,
    padding: usize,
}

pub struct Server {
    pub version: u64,
    /// A watch from before this gets 410.
    pub oldest: u64,
    history: Vec<Event>,
}

/// The apiserver's end of a watch.
pub struct Watch {
    pub question: Question,
    pub connection: Option<ConnectionId>,
    pub deadline: Instant,
    /// On its way to the proxy.
    pub unsent: Vec<u8>,
    /// Nothing follows `unsent`.
    pub is_over: bool,
    /// Since when nothing of it has arrived, for good.
    pub hung: Option<Instant>,
    version: u64,
}

impl Event {
    pub const GONE: Self = Self::bare("ERROR", 0);

    pub const fn bare(kind: &'static str, version: u64) -> Self {
        Self {
            kind,
            version,
            name: 0,
            padding: 0,
        }
    }

    pub fn bytes(self, encoding: Encoding) -> Vec<u8> {
        let (name, version) = (self.name.to_string(), self.version.to_string());
        let padding = "x".repeat(self.padding);
        if encoding == Encoding::Json {
            let metadata = format!(r#"{{"name":"{name}","resourceVersion":"{version}"}}"#);
            let object = format!(r#"{{"metadata":{metadata},"data":"{padding}"}}"#);
            return format!("{{\"type\":\"{}\",\"object\":{object}}}\n", self.kind).into();
        }
        let metadata = message(&[(1, name.as_bytes()), (6, version.as_bytes())]);
        let object = message(&[(1, &metadata), (2, padding.as_bytes())]);
        let kind = message(&[(1, b"v1"), (2, b"ConfigMap")]);
        let envelope = [&b"k8s\0"[..], &message(&[(1, &kind), (2, &object)])].concat();
        let event = message(&[(1, self.kind.as_bytes()), (2, &message(&[(1, &envelope)]))]);
        [&(event.len() as u32).to_be_bytes()[..], &event].concat()
    }
}

fn message(fields: &[(u64, &[u8])]) -> Vec<u8> {
    let mut out = Vec::new();
    fields
        .iter()
        .for_each(|(number, value)| put(&mut out, *number, value));
    out
}

impl Server {
    pub fn new() -> Self {
        Self {
            version: 10,
            oldest: 10,
            history: Vec::new(),
        }
    }

    pub fn write(&mut self, name: u64, padding: usize) -> u64 {
        self.version += 1;
        let last = self.history.iter().rfind(|event| event.name == name);
        let kind = match last {
            None
            | Some(Event {
                kind: "DELETED", ..
            }) => "ADDED",
            Some(_) if self.version.is_multiple_of(7) => "DELETED",
            Some(_) => "MODIFIED",
        };
        self.history.push(Event {
            kind,
            version: self.version,
            name,
            padding,
        });
        self.version
    }

    /// What a direct watch from `version` gets, apart from bookmarks.
    pub fn after(&self, version: u64, question: Question) -> impl Iterator<Item = Event> {
        let first = self
            .history
            .partition_point(|event| event.version <= version);
        let is_selected =
            move |event: &Event| question.selector.is_none_or(|it| event.name % 2 == it);
        self.history[first..].iter().copied().filter(is_selected)
    }

    /// What a watch without a version begins with: the objects by name, and so not by version.
    pub fn objects(&self, question: Question) -> VecDeque<Event> {
        let last: BTreeMap<_, _> = self
            .after(0, question)
            .map(|event| (event.name, event))
            .collect();
        let existing = last.into_values().filter(|event| event.kind != "DELETED");
        existing
            .map(|event| Event {
                kind: "ADDED",
                ..event
            })
            .collect()
    }

    pub fn watch(
        &self,
        question: Question,
        from: Option<u64>,
        connection: Option<ConnectionId>,
        deadline: Instant,
    ) -> Watch {
        let mut watch = Watch {
            question,
            connection,
            deadline,
            unsent: Vec::new(),
            is_over: false,
            hung: None,
            version: from.unwrap_or(self.version),
        };
        match from {
            None => self
                .objects(question)
                .into_iter()
                .for_each(|it| watch.send(it)),
            Some(version) if version < self.oldest => watch.expire(),
            Some(_) => {}
        }
        watch
    }
}

impl Watch {
    pub fn catch_up(&mut self, server: &Server) {
        server
            .after(self.version, self.question)
            .for_each(|event| self.send(event));
        self.version = server.version;
    }

    pub fn bookmark(&mut self, server: &Server) {
        self.catch_up(server);
        if self.question.bookmarks {
            self.send(Event::bare("BOOKMARK", server.version));
        }
    }

    pub fn expire(&mut self) {
        self.send(Event::GONE);
        self.is_over = true;
    }

    /// What is on its way is lost.
    pub fn cut(&mut self) {
        self.unsent.clear();
        self.is_over = true;
    }

    fn send(&mut self, event: Event) {
        if !self.is_over {
            self.unsent.append(&mut event.bytes(self.question.encoding));
        }
    }
}
