//! Reading a relayed list or watch piece by piece, so that each is taken in before the operator gets it.

use std::time::Instant;

use http::{HeaderMap, StatusCode};

use super::{
    floods::{Floods, RelayedWatch},
    intake::{self, objects::Seen},
    store::{RelayedList, ShownList, Store},
    types::{RequestId, ResourceKey},
    watch_reuse::EventLog,
};
use crate::api::{
    Unreadable,
    event::{EventDecoder, EventKind, Frame},
    gzip::Inflater,
    list::{ListEnd, ListReader, Listed},
    media::{BodyFormat, Encoding, accepts},
    object::ExpectedForm,
    route::{Route, Verb},
    websocket::WebSocketDecoder,
};

/// The reading of one list or watch.
pub struct Inspection {
    /// The stream that it is, if watches can join it.
    pub(super) stream: Option<RequestId>,
    wrapping: Wrapping,
    content: Content,
}

/// What has to be taken off the relayed bytes before they can be read.
enum Wrapping {
    None,
    Gzip(Inflater),
    WebSocket(WebSocketDecoder),
}

struct Content {
    resource: ResourceKey,
    reader: Reader,
    /// A watch that begins with every object counts as a list, up to its first bookmark.
    list: Option<RelayedList>,
    /// Only for a list, and under a flag that answers reads.
    shown: Option<ShownList>,
    /// Only for a watch.
    watch: Option<RelayedWatch>,
}

enum Reader {
    List(ListReader),
    Watch(EventDecoder),
    /// Each further piece may say anything, and so makes the store forget the resource.
    Unreadable,
}

impl Inspection {
    /// For a reply whose head has come. `None` when its body can tell the engine nothing.
    pub(super) fn begin(
        store: &mut Store,
        route: &Route<'_>,
        request: &HeaderMap,
        sent: Instant,
        code: StatusCode,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Self> {
        let is_list = route.verb == Verb::List;
        // A watch outlasts the answer to this question, so it is asked again for each piece.
        let is_wanted_list = is_list && intake::needs_to_read(store, route.resource);
        if route.verb != Verb::Watch && !is_wanted_list {
            return None;
        }
        let (wrapping, encoding) = match code {
            StatusCode::OK => match BodyFormat::of(headers) {
                Some(framing) if framing.gzip => {
                    (Wrapping::Gzip(Inflater::default()), Some(framing.encoding))
                }
                Some(framing) => (Wrapping::None, Some(framing.encoding)),
                None => (Wrapping::None, None),
            },
            StatusCode::SWITCHING_PROTOCOLS => {
                let encoding = asked_encoding(request);
                (
                    Wrapping::WebSocket(WebSocketDecoder::new(encoding)),
                    Some(encoding),
                )
            }
            // A watch that is refused its version needs a new list, and not the same one again.
            StatusCode::GONE => {
                store.observations.unknown(route.resource);
                return None;
            }
            StatusCode::NOT_FOUND => {
                intake::unserved(store, route.resource, now);
                return None;
            }
            _ => return None,
        };
        let begins_with_list = is_list || route.query.is_set("sendInitialEvents");
        let is_shown = is_list && store.shown.follows(route.resource);
        let content = Content {
            resource: ResourceKey::new(route.resource),
            reader: Reader::new(route, request, encoding),
            list: begins_with_list.then(|| intake::lists::begin(store, route, sent)),
            shown: is_shown.then(|| ShownList::new(route)),
            watch: (!is_list).then(|| RelayedWatch::new(route, request)),
        };
        Some(Self {
            stream: None,
            wrapping,
            content,
        })
    }

    /// Takes in the next piece. `log` is that of its stream.
    pub(super) fn inspect(
        &mut self,
        store: &mut Store,
        floods: &mut Floods,
        mut log: Option<&mut EventLog>,
        chunk: &[u8],
        now: Instant,
    ) {
        let mut read = |plain: &[u8]| {
            self.content
                .read(plain, store, floods, log.as_deref_mut(), now)
        };
        let outcome = match &mut self.wrapping {
            Wrapping::None => read(chunk),
            Wrapping::Gzip(inflater) => inflater.feed(chunk, read),
            Wrapping::WebSocket(messages) => messages.feed(chunk, read),
        };
        // A wrapping may keep a piece back, so that an unreadable reply gives no error.
        if outcome.is_err() || matches!(self.content.reader, Reader::Unreadable) {
            self.give_up();
            self.missed_something(store, log, now);
        }
    }

    /// The memory that it keeps between two pieces.
    pub fn held(&self) -> usize {
        let reader = match &self.content.reader {
            Reader::List(reader) => reader.held(),
            Reader::Watch(decoder) => decoder.held(),
            Reader::Unreadable => 0,
        };
        match self.wrapping {
            Wrapping::Gzip(_) => reader + Inflater::HELD,
            Wrapping::None | Wrapping::WebSocket(_) => reader,
        }
    }

    /// Frees memory: lets go of a watch's unfinished event, or else of the whole reply.
    pub(super) fn shed(&mut self, store: &mut Store, log: Option<&mut EventLog>, now: Instant) {
        let has_skipped_an_event = match &mut self.content.reader {
            Reader::Watch(decoder) => decoder.skip(),
            Reader::List(_) | Reader::Unreadable => false,
        };
        if !has_skipped_an_event {
            self.give_up();
        }
        self.missed_something(store, log, now);
    }

    fn give_up(&mut self) {
        self.wrapping = Wrapping::None;
        self.content.reader = Reader::Unreadable;
        self.content.list = None;
    }

    fn missed_something(&self, store: &mut Store, log: Option<&mut EventLog>, now: Instant) {
        if let Some(log) = log {
            log.mark_broken();
        }
        intake::unreadable(store, self.content.resource.resource(), now);
    }

    /// The relayed bytes since the end of the last event, if it can tell where that is.
    pub fn unfinished(&self) -> Option<&[u8]> {
        match (&self.wrapping, &self.content.reader) {
            (Wrapping::None, Reader::Watch(decoder)) if !decoder.is_skipping() => {
                Some(decoder.partial())
            }
            _ => None,
        }
    }

    /// Whether it will never be able to tell where in the relayed bytes an event ends.
    pub fn is_opaque(&self) -> bool {
        !matches!(self.wrapping, Wrapping::None)
            || matches!(self.content.reader, Reader::Unreadable)
    }

    /// The stream that it is, if watches can join it.
    pub fn stream(&self) -> Option<RequestId> {
        self.stream
    }
}

impl Reader {
    fn new(route: &Route<'_>, request: &HeaderMap, encoding: Option<Encoding>) -> Self {
        let Some(encoding) = encoding else {
            return Self::Unreadable;
        };
        let expected_form = ExpectedForm::of_request(route, request);
        if route.verb == Verb::Watch {
            return Self::Watch(EventDecoder::new(encoding, expected_form));
        }
        ListReader::new(encoding, expected_form).map_or(Self::Unreadable, Self::List)
    }
}

impl Content {
    fn read(
        &mut self,
        plain: &[u8],
        store: &mut Store,
        floods: &mut Floods,
        mut log: Option<&mut EventLog>,
        now: Instant,
    ) -> Result<(), Unreadable> {
        let resource = self.resource.resource();
        match &mut self.reader {
            Reader::Unreadable => Err(Unreadable),
            Reader::List(reader) => reader.feed(plain, &mut |listed| match listed {
                Listed::Item(object) => {
                    if let Some(list) = &mut self.list {
                        intake::lists::item(store, list, &object, now);
                    }
                    if let Some(shown) = &mut self.shown {
                        shown.add(&object);
                    }
                }
                Listed::End(end) => {
                    if let Some(list) = self.list.take() {
                        intake::lists::end(store, list, &end, now);
                    }
                    if let Some(shown) = self.shown.take() {
                        store.shown.list(resource, shown, now);
                    }
                }
            }),
            Reader::Watch(decoder) => {
                // The operator may act on a skipped event as late as this piece.
                if decoder.is_skipping() {
                    intake::unreadable(store, resource, now);
                }
                let is_wanted = self.list.is_some() || intake::needs_to_read(store, resource);
                decoder.feed(plain, |frame| {
                    if let Some(log) = &mut log {
                        log.push(frame, now);
                    }
                    if let Some(watch) = &mut self.watch {
                        floods.inspect(watch, frame, now);
                    }
                    if is_wanted {
                        read_event(frame, store, &self.resource, &mut self.list, now)?;
                    }
                    Ok(())
                })?;
                // A client may act on a whole event before the newline that follows it has come.
                if is_wanted && let Some(frame) = decoder.unterminated() {
                    read_event(frame, store, &self.resource, &mut self.list, now)?;
                }
                Ok(())
            }
        }
    }
}

/// An upgrade's reply has no content type. A wrong guess makes the watch unreadable.
fn asked_encoding(request: &HeaderMap) -> Encoding {
    if accepts(request, "protobuf") {
        Encoding::Protobuf
    } else {
        Encoding::Json
    }
}

fn read_event(
    frame: Frame<'_>,
    store: &mut Store,
    resource: &ResourceKey,
    initial_events: &mut Option<RelayedList>,
    now: Instant,
) -> Result<(), Unreadable> {
    let resource = resource.resource();
    let event = frame.event()?;
    if event.kind == EventKind::Error {
        store.observations.unknown(resource);
    }
    for object in event.shown()?.objects() {
        store.shown.event(resource, &event, object, now);
        if event.kind == EventKind::Added
            && let Some(list) = initial_events
        {
            intake::lists::item(store, list, object, now);
        } else {
            let seen = Seen {
                is_deleted: event.kind == EventKind::Deleted,
                own_watch: None,
            };
            intake::objects::object(store, resource, object, seen, now);
        }
    }
    if event.kind == EventKind::Bookmark
        && let Some(list) = initial_events.take()
    {
        let end = ListEnd {
            version: event.version().ok(),
            ..ListEnd::default()
        };
        intake::lists::end(store, list, &end, now);
    }
    Ok(())
}
