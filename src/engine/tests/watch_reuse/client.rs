//! A client's watch, which checks that it gets just what the apiserver would send it directly.

use std::{collections::VecDeque, time::Duration};

use super::server::{Event, Question, Server};
use crate::{
    api::{
        event::{EventDecoder, EventKind},
        media::Encoding,
        object::ExpectedForm,
    },
    engine::Caller,
};

#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub question: Question,
    /// `None` begins with every object.
    pub from: Option<u64>,
    pub timeout: Option<Duration>,
    pub caller: Caller,
}

impl Ask {
    pub fn query(&self) -> String {
        let Question {
            selector,
            bookmarks,
            ..
        } = self.question;
        let pairs = [
            bookmarks.then(|| "allowWatchBookmarks=true".into()),
            selector.map(|it| format!("labelSelector=parity%3D{it}")),
            self.from.map(|it| format!("resourceVersion={it}")),
            self.timeout
                .map(|it| format!("timeoutSeconds={}", it.as_secs())),
            Some("watch=true".into()),
        ];
        pairs.into_iter().flatten().collect::<Vec<_>>().join("&")
    }

    pub fn media_type(&self) -> &'static str {
        match self.question.encoding {
            Encoding::Protobuf => "application/vnd.kubernetes.protobuf",
            _ => "application/json",
        }
    }
}

pub struct Client {
    pub ask: Ask,
    /// Those of its events, in the order in which they came.
    pub versions: Vec<u64>,
    pub is_gone: bool,
    initial: VecDeque<Event>,
    /// It has had every change up to this version.
    reached: u64,
    decoder: EventDecoder,
}

impl Client {
    pub fn new(ask: Ask, server: &Server) -> Self {
        Self {
            ask,
            versions: Vec::new(),
            is_gone: false,
            initial: ask
                .from
                .map_or_else(|| server.objects(ask.question), |_| VecDeque::new()),
            reached: ask.from.unwrap_or(server.version),
            decoder: EventDecoder::new(ask.question.encoding, ExpectedForm::new("", "")),
        }
    }

    pub fn receive(&mut self, bytes: &[u8], server: &Server) {
        let question = self.ask.question;
        let read = self.decoder.feed(bytes, |frame| {
            assert!(!self.is_gone, "an event follows an ERROR");
            let (event, next) = (frame.event()?, server.after(self.reached, question).next());
            let expected = match (self.initial.pop_front(), event.kind) {
                (Some(object), _) => object,
                (None, EventKind::Error) => Event::GONE,
                (None, EventKind::Bookmark) => {
                    let version = event.version()?.to_string().parse().unwrap();
                    assert!(question.bookmarks, "a bookmark comes unasked");
                    assert!(version >= self.reached, "a bookmark goes back");
                    assert!(
                        next.is_none_or(|it| it.version > version),
                        "a bookmark skips {next:?}"
                    );
                    Event::bare("BOOKMARK", version)
                }
                (None, _) => next.expect("an event comes twice, or for another selector"),
            };
            let is_same = frame.bytes == expected.bytes(question.encoding);
            assert!(
                is_same,
                "{:?} comes in place of {expected:?}",
                event.version()
            );
            self.is_gone = expected == Event::GONE;
            self.reached = self.reached.max(expected.version);
            self.versions
                .extend((!self.is_gone).then_some(expected.version));
            Ok(())
        });
        read.expect("whole events");
    }

    /// Whether nothing is missing, not even the end of an event.
    pub fn has_all(&self, server: &Server) -> bool {
        let mut missing = server.after(self.reached, self.ask.question);
        self.initial.is_empty() && missing.next().is_none() && self.decoder.partial().is_empty()
    }

    /// Where it resumes if it has not processed its last `unprocessed` events.
    pub fn resumes_from(&self, unprocessed: usize) -> Option<u64> {
        let processed = &self.versions[..self.versions.len().saturating_sub(unprocessed)];
        processed.last().copied().or(self.ask.from)
    }
}
