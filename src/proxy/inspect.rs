//! Showing a list or a watch to the ledger, piece by piece, before the operator gets each piece.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use crate::{
    api::{
        Unreadable,
        event::{Event, EventKind},
        frames::Frames,
        gzip::Inflater,
        list::{ListEnd, ListReader, Listed},
        media::{Encoding, Framing},
        object::Origin,
        route::{Route, Verb},
    },
    ledger::{Ledger, Listing, ResourceKey},
};

pub struct Inspector {
    ledger: Arc<Mutex<Ledger>>,
    resource: ResourceKey,
    inflater: Option<Inflater>,
    /// Once the stream is unreadable, each further piece makes the ledger forget the resource.
    reader: Result<Reader, Unreadable>,
}

enum Reader {
    List(ListReader, Option<Listing>),
    Watch(Frames, Events),
}

struct Events {
    encoding: Encoding,
    origin: Origin,
    /// A watch that begins with every object stands in for a list, up to its first bookmark.
    initial: Option<Listing>,
}

impl Inspector {
    /// `None` when the reply can tell the ledger nothing.
    pub fn of(
        shared: &Arc<Mutex<Ledger>>,
        route: &Route<'_>,
        code: StatusCode,
        headers: &HeaderMap,
    ) -> Option<Self> {
        if !matches!(route.verb, Verb::List | Verb::Watch) {
            return None;
        }
        let (mut ledger, resource) = (shared.lock(), ResourceKey::new(route.resource));
        // Whatever is tracked later is proven by a reply that is newer than this list.
        if route.verb == Verb::List && !ledger.tracks(&resource) {
            return None;
        }
        let framing = match code {
            StatusCode::OK => Framing::of(headers),
            StatusCode::SWITCHING_PROTOCOLS => None,
            StatusCode::NOT_FOUND => {
                ledger.forget(&resource);
                return None;
            }
            _ => return None,
        };
        Some(Self {
            ledger: shared.clone(),
            resource,
            inflater: framing
                .filter(|framing| framing.gzip)
                .map(|_| Inflater::default()),
            reader: framing
                .ok_or(Unreadable)
                .and_then(|framing| Reader::new(&mut ledger, route, framing.encoding)),
        })
    }

    pub fn inspect(&mut self, chunk: &[u8]) {
        let mut ledger = self.ledger.lock();
        let read = self
            .reader
            .as_mut()
            .map_err(|error| *error)
            .and_then(|reader| {
                let mut read = |plain: &[u8]| reader.read(plain, &mut ledger, &self.resource);
                match &mut self.inflater {
                    Some(inflater) => inflater.feed(chunk, read),
                    None => read(chunk),
                }
            });
        if let Err(error) = read {
            self.reader = Err(error);
            ledger.forget(&self.resource);
        }
    }

    /// Whether it cannot tell where in the relayed bytes an event ends.
    pub fn is_opaque(&self) -> bool {
        self.inflater.is_some() || self.reader.is_err()
    }

    /// Whether this is a watch that could end here without cutting an event in two.
    pub fn is_between_events(&self) -> bool {
        self.inflater.is_none()
            && matches!(&self.reader, Ok(Reader::Watch(frames, _)) if frames.partial().is_empty())
    }
}

impl Reader {
    fn new(ledger: &mut Ledger, route: &Route<'_>, encoding: Encoding) -> Result<Self, Unreadable> {
        let origin = Origin::new(route.version, "");
        if route.verb == Verb::List {
            return Ok(Self::List(
                ListReader::new(encoding, origin)?,
                Some(ledger.begin_list(route)),
            ));
        }
        let initial = route
            .query
            .is_set("sendInitialEvents")
            .then(|| ledger.begin_list(route));
        Ok(Self::Watch(
            Frames::new(encoding),
            Events {
                encoding,
                origin,
                initial,
            },
        ))
    }

    fn read(
        &mut self,
        plain: &[u8],
        ledger: &mut Ledger,
        resource: &ResourceKey,
    ) -> Result<(), Unreadable> {
        match self {
            Self::List(reader, listing) => reader.feed(plain, &mut |listed| match listed {
                Listed::Item(object) => listing
                    .iter_mut()
                    .for_each(|listing| ledger.saw_item(listing, &object)),
                Listed::End(end) => listing
                    .take()
                    .into_iter()
                    .for_each(|listing| ledger.end_list(listing, &end)),
            }),
            Self::Watch(frames, events) => {
                let is_wanted = events.initial.is_some() || ledger.tracks(resource);
                let mut read = |frame: &[u8]| {
                    if is_wanted {
                        events.read(frame, ledger, resource)
                    } else {
                        Ok(())
                    }
                };
                frames.feed(plain, &mut read)?;
                frames.unterminated().map_or(Ok(()), read)
            }
        }
    }
}

impl Events {
    fn read(
        &mut self,
        frame: &[u8],
        ledger: &mut Ledger,
        resource: &ResourceKey,
    ) -> Result<(), Unreadable> {
        let event = Event::read(frame, self.encoding)?;
        for object in event.shown(&self.origin)?.objects() {
            match &mut self.initial {
                Some(listing) if event.kind == EventKind::Added => ledger.saw_item(listing, object),
                _ => ledger.saw_event(resource, event.kind, object, None),
            }
        }
        if let Some(listing) = self.initial.take_if(|_| event.kind == EventKind::Bookmark) {
            ledger.end_list(
                listing,
                &ListEnd {
                    version: event.version().ok(),
                    ..ListEnd::default()
                },
            );
        }
        Ok(())
    }
}
