//! Showing a relayed list or watch to the ledger, piece by piece, before the operator gets each.

use std::time::Instant;

use http::{HeaderMap, StatusCode};

use super::{
    key::ResourceKey,
    ledger::{Ledger, Listing},
};
use crate::api::{
    Unreadable,
    event::{Decoder, EventKind, Frame},
    gzip::Inflater,
    list::{ListEnd, ListReader, Listed},
    media::{Encoding, Framing},
    object::Origin,
    resource::Resource,
    route::{Route, Verb},
};

pub struct Inspection {
    resource: ResourceKey,
    inflater: Option<Inflater>,
    /// Once the stream is unreadable, each further piece makes the ledger forget the resource.
    reader: Result<Reader, Unreadable>,
    /// A watch that begins with every object stands in for a list, up to its first bookmark.
    listing: Option<Listing>,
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
        code: StatusCode,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Self> {
        let is_list = route.verb == Verb::List;
        if route.verb != Verb::Watch && !(is_list && ledger.cares_about(route.resource)) {
            return None;
        }
        let framing = match code {
            StatusCode::OK => Framing::of(headers),
            StatusCode::SWITCHING_PROTOCOLS => None,
            StatusCode::NOT_FOUND => {
                ledger.forget(route.resource, now);
                return None;
            }
            _ => return None,
        };
        Some(Self {
            resource: ResourceKey::new(route.resource),
            inflater: framing
                .filter(|framing| framing.gzip)
                .map(|_| Inflater::default()),
            reader: framing
                .ok_or(Unreadable)
                .and_then(|framing| Reader::new(route, framing.encoding)),
            listing: (is_list || route.query.is_set("sendInitialEvents"))
                .then(|| ledger.begin_list(route)),
        })
    }

    pub(super) fn inspect(&mut self, ledger: &mut Ledger, chunk: &[u8], now: Instant) {
        let resource = self.resource.resource();
        let read = self
            .reader
            .as_mut()
            .map_err(|error| *error)
            .and_then(|reader| {
                let mut read =
                    |plain: &[u8]| reader.read(plain, ledger, resource, &mut self.listing, now);
                match &mut self.inflater {
                    Some(inflater) => inflater.feed(chunk, read),
                    None => read(chunk),
                }
            });
        if let Err(error) = read {
            (self.reader, self.inflater, self.listing) = (Err(error), None, None);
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
        reader + self.inflater.as_ref().map_or(0, |_| Inflater::HELD)
    }

    /// Lets go of a watch's unfinished event, or else of the whole stream.
    pub(super) fn shed(&mut self, ledger: &mut Ledger, now: Instant) {
        let has_skipped = match &mut self.reader {
            Ok(Reader::Watch(decoder)) => decoder.skip(),
            _ => false,
        };
        if !has_skipped {
            (self.reader, self.inflater, self.listing) = (Err(Unreadable), None, None);
        }
        ledger.forget(self.resource.resource(), now);
    }

    /// Whether it cannot tell where in the relayed bytes an event ends.
    pub fn is_opaque(&self) -> bool {
        self.inflater.is_some() || self.reader.is_err()
    }

    /// Whether this is a watch that could end here without cutting an event in two.
    pub fn is_between_events(&self) -> bool {
        self.inflater.is_none()
            && matches!(&self.reader, Ok(Reader::Watch(decoder)) if decoder.partial().is_empty())
    }
}

impl Reader {
    fn new(route: &Route<'_>, encoding: Encoding) -> Result<Self, Unreadable> {
        let origin = Origin::new(route.version, "");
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
        listing: &mut Option<Listing>,
        now: Instant,
    ) -> Result<(), Unreadable> {
        match self {
            Self::List(reader) => reader.feed(plain, &mut |listed| match listed {
                Listed::Item(object) => {
                    _ = listing
                        .as_mut()
                        .map(|list| ledger.saw_item(list, &object, now))
                }
                Listed::End(end) => _ = listing.take().map(|list| ledger.end_list(list, &end, now)),
            }),
            Self::Watch(decoder) => {
                // The operator may act on the skipped event as late as this piece.
                if decoder.is_skipping() {
                    ledger.forget(resource, now);
                }
                let is_wanted = listing.is_some() || ledger.cares_about(resource);
                let mut read = |frame: Frame<'_>| match is_wanted {
                    true => read_event(frame, ledger, resource, listing, now),
                    false => Ok(()),
                };
                decoder.feed(plain, &mut read)?;
                decoder.unterminated().map_or(Ok(()), read)
            }
        }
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
    for object in event.shown()?.objects() {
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
