//! Showing a relayed list or watch to the ledger, piece by piece, before the operator gets each.

use std::time::Instant;

use http::{HeaderMap, StatusCode};

use super::{
    effect::RequestId,
    key::ResourceKey,
    ledger::{Ledger, Listing},
    reads::ShownList,
    renewals::Log,
};
use crate::api::{
    Unreadable,
    event::{Decoder, EventKind, Frame},
    gzip::Inflater,
    list::{ListEnd, ListReader, Listed},
    media::{Encoding, Framing, accepts},
    object::Origin,
    resource::Resource,
    route::{Route, Verb},
    websocket::Messages,
};

pub struct Inspection {
    resource: ResourceKey,
    /// The stream that it is, if watches can join it.
    pub(super) stream: Option<RequestId>,
    wrapping: Wrapping,
    /// Once the stream is unreadable, each further piece makes the ledger forget the resource.
    reader: Result<Reader, Unreadable>,
    /// A watch that begins with every object stands in for a list, up to its first bookmark.
    listing: Option<Listing>,
    /// Only for a list, and under a flag that answers reads.
    shown: Option<ShownList>,
}

/// What has to be taken off the relayed bytes before they can be read.
enum Wrapping {
    None,
    Gzip(Inflater),
    WebSocket(Messages),
}

enum Reader {
    List(ListReader),
    Watch(Decoder),
}

impl Inspection {
    /// `None` when the reply can tell the ledger nothing more.
    pub(super) fn begin(
        ledger: &mut Ledger,
        route: &Route<'_>,
        request: &HeaderMap,
        sent: Instant,
        code: StatusCode,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Self> {
        let is_list = route.verb == Verb::List;
        let is_followed = ledger.shown.follows(route.resource);
        let is_wanted = is_followed || ledger.cares_about(route.resource);
        if route.verb != Verb::Watch && !(is_list && is_wanted) {
            return None;
        }
        let framing = match code {
            StatusCode::OK => Framing::of(headers),
            StatusCode::SWITCHING_PROTOCOLS => Some(Framing {
                encoding: asked_encoding(request),
                gzip: false,
            }),
            // A watch that is refused its version needs a new list, and not the same one again.
            StatusCode::GONE => {
                ledger.sightings.unknown(route.resource);
                return None;
            }
            StatusCode::NOT_FOUND => {
                ledger.found_unserved(route.resource, now);
                return None;
            }
            _ => return None,
        };
        Some(Self {
            resource: ResourceKey::new(route.resource),
            stream: None,
            wrapping: match framing {
                Some(Framing { encoding, .. }) if code == StatusCode::SWITCHING_PROTOCOLS => {
                    Wrapping::WebSocket(Messages::new(encoding))
                }
                Some(Framing { gzip: true, .. }) => Wrapping::Gzip(Inflater::default()),
                _ => Wrapping::None,
            },
            reader: framing
                .ok_or(Unreadable)
                .and_then(|framing| Reader::new(route, request, framing.encoding)),
            listing: (is_list || route.query.is_set("sendInitialEvents"))
                .then(|| ledger.begin_list(route, sent)),
            shown: (is_list && is_followed).then(|| ShownList::new(route)),
        })
    }

    pub(super) fn inspect(
        &mut self,
        ledger: &mut Ledger,
        mut log: Option<&mut Log>,
        chunk: &[u8],
        now: Instant,
    ) {
        let resource = self.resource.resource();
        let read = self
            .reader
            .as_mut()
            .map_err(|error| *error)
            .and_then(|reader| {
                let mut read = |plain: &[u8]| {
                    reader.read(
                        plain,
                        ledger,
                        resource,
                        (&mut self.listing, &mut self.shown),
                        log.as_deref_mut(),
                        now,
                    )
                };
                match &mut self.wrapping {
                    Wrapping::None => read(chunk),
                    Wrapping::Gzip(inflater) => inflater.feed(chunk, read),
                    Wrapping::WebSocket(messages) => messages.feed(chunk, read),
                }
            });
        if let Err(error) = read {
            (self.reader, self.wrapping, self.listing) = (Err(error), Wrapping::None, None);
            log.map(Log::spoil);
            ledger.forget(resource, now);
        }
    }

    /// The memory that it keeps between two pieces.
    pub fn held(&self) -> usize {
        let reader = match &self.reader {
            Ok(Reader::List(reader)) => reader.held(),
            Ok(Reader::Watch(decoder)) => decoder.held(),
            Err(Unreadable) => 0,
        };
        match self.wrapping {
            Wrapping::Gzip(_) => reader + Inflater::HELD,
            Wrapping::None | Wrapping::WebSocket(_) => reader,
        }
    }

    /// Lets go of a watch's unfinished event, or else of the whole stream.
    pub(super) fn shed(&mut self, ledger: &mut Ledger, log: Option<&mut Log>, now: Instant) {
        log.map(Log::spoil);
        let has_skipped = match &mut self.reader {
            Ok(Reader::Watch(decoder)) => decoder.skip(),
            _ => false,
        };
        if !has_skipped {
            (self.reader, self.wrapping, self.listing) = (Err(Unreadable), Wrapping::None, None);
        }
        ledger.forget(self.resource.resource(), now);
    }

    /// The relayed bytes since the end of the last event, if it can tell where that is.
    pub fn unfinished(&self) -> Option<&[u8]> {
        match (&self.wrapping, &self.reader) {
            (Wrapping::None, Ok(Reader::Watch(decoder))) if !decoder.is_skipping() => {
                Some(decoder.partial())
            }
            _ => None,
        }
    }

    /// Whether it never will be able to tell where in the relayed bytes an event ends.
    pub fn is_opaque(&self) -> bool {
        !matches!(self.wrapping, Wrapping::None) || self.reader.is_err()
    }

    pub fn stream(&self) -> Option<RequestId> {
        self.stream
    }
}

impl Reader {
    fn new(route: &Route<'_>, request: &HeaderMap, encoding: Encoding) -> Result<Self, Unreadable> {
        let origin = Origin::of_request(route, request);
        match route.verb {
            Verb::List => ListReader::new(encoding, origin).map(Self::List),
            _ => Ok(Self::Watch(Decoder::new(encoding, origin))),
        }
    }

    fn read(
        &mut self,
        plain: &[u8],
        ledger: &mut Ledger,
        resource: Resource<'_>,
        (listing, shown): (&mut Option<Listing>, &mut Option<ShownList>),
        mut log: Option<&mut Log>,
        now: Instant,
    ) -> Result<(), Unreadable> {
        match self {
            Self::List(reader) => reader.feed(plain, &mut |listed| match listed {
                Listed::Item(object) => {
                    if let Some(list) = listing {
                        ledger.saw_item(list, &object, now);
                    }
                    if let Some(list) = shown {
                        list.add(&object);
                    }
                }
                Listed::End(end) => {
                    if let Some(list) = listing.take() {
                        ledger.end_list(list, &end, now);
                    }
                    if let Some(list) = shown.take() {
                        ledger.shown.list(resource, list, now);
                    }
                }
            }),
            Self::Watch(decoder) => {
                // The operator may act on the skipped event as late as this piece.
                if decoder.is_skipping() {
                    ledger.forget(resource, now);
                }
                let is_wanted = listing.is_some()
                    || ledger.cares_about(resource)
                    || ledger.shown.follows(resource);
                let mut read = |frame: Frame<'_>| match is_wanted {
                    true => read_event(frame, ledger, resource, listing, now),
                    false => Ok(()),
                };
                decoder.feed(plain, |frame| {
                    log.iter_mut().for_each(|log| log.push(frame, now));
                    read(frame)
                })?;
                decoder.unterminated().map_or(Ok(()), read)
            }
        }
    }
}

/// An upgrade's reply has no content type. A wrong guess makes the stream unreadable.
fn asked_encoding(request: &HeaderMap) -> Encoding {
    match accepts(request, "protobuf") {
        true => Encoding::Protobuf,
        false => Encoding::Json,
    }
}

fn read_event(
    frame: Frame<'_>,
    ledger: &mut Ledger,
    resource: Resource<'_>,
    listing: &mut Option<Listing>,
    now: Instant,
) -> Result<(), Unreadable> {
    let event = frame.event()?;
    if event.kind == EventKind::Error {
        ledger.sightings.unknown(resource);
    }
    for object in event.shown()?.objects() {
        ledger.shown.event(resource, &event, object, now);
        match listing {
            Some(list) if event.kind == EventKind::Added => ledger.saw_item(list, object, now),
            _ => {
                _ = ledger.saw(
                    resource,
                    object,
                    event.kind == EventKind::Deleted,
                    None,
                    now,
                )
            }
        }
    }
    if let Some(list) = listing.take_if(|_| event.kind == EventKind::Bookmark) {
        let version = event.version().ok();
        ledger.end_list(
            list,
            &ListEnd {
                version,
                ..ListEnd::default()
            },
            now,
        );
    }
    Ok(())
}
