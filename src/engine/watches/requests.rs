//! The requests that own watches have under way, and reading their replies.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use http::{HeaderMap, StatusCode};

use super::{events, relist::Relist, target::Get};
use crate::{
    api::{
        MAX_OBJECT, ResourceVersion, Unreadable,
        discovery::Resources,
        event::{EventDecoder, EventKind},
        list::{ListEnd, ListReader, Listed},
        media::{BodyFormat, Encoding},
        object::ExpectedForm,
        route::Verb,
        status,
    },
    engine::{
        effect::{Outbox, OwnReply, OwnRequestError},
        store::Store,
        types::{ConnectionId, RequestId, ResourceKey, WatchId},
    },
};

/// For a reply's head, and again for its body unless it is a watch.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What a request is for, with what it has read so far.
pub enum Purpose {
    Discovery(Vec<u8>),
    /// For the resource's version alone, or for a page of a relist.
    List {
        reader: ListReader,
        relist: Option<Relist>,
        end: Option<ListEnd>,
    },
    Watch {
        expected_form: ExpectedForm,
        /// `None` until the reply's head has come.
        decoder: Option<EventDecoder>,
        /// By then the apiserver should have ended it.
        overdue: Instant,
    },
}

/// A list that has given the version to watch from.
#[derive(Clone, Copy)]
pub struct ListedVersion {
    pub version: ResourceVersion,
    pub sent: Instant,
    /// `None` on HTTP/1.1.
    pub connection: Option<ConnectionId>,
}

/// What has come of a request.
pub enum Step {
    Discovered(Resources),
    Listed(ListedVersion),
    /// A relist has another page, with this token.
    NextPage(Relist, String),
    Relisted,
    /// The apiserver has accepted the watch.
    Opened {
        encoding: Encoding,
        connection: Option<ConnectionId>,
    },
    /// The apiserver has ended the watch.
    Closed,
    ConnectionClosing,
    Failed(OwnRequestError),
}

impl Step {
    /// Whether other watches that wait for this discovery can go on. A watch can do without
    /// discovery, so a refusal counts too.
    pub fn may_settle_discovery(&self) -> bool {
        match self {
            Self::Failed(error) => error.code() == Some(403),
            step => matches!(step, Self::Discovered(_)),
        }
    }
}

struct PendingRequest {
    watch: WatchId,
    resource: ResourceKey,
    purpose: Purpose,
    sent: Instant,
    deadline: Instant,
    connection: Option<ConnectionId>,
}

/// The requests that are under way.
#[derive(Default)]
pub struct Requests(BTreeMap<RequestId, PendingRequest>);

impl Requests {
    /// Sends a request for `watch`.
    pub fn start(
        &mut self,
        watch: WatchId,
        resource: ResourceKey,
        purpose: Purpose,
        get: Get,
        outbox: &mut Outbox,
        now: Instant,
    ) -> RequestId {
        let id = outbox.get(get.target, get.accept, None);
        let request = PendingRequest {
            watch,
            resource,
            purpose,
            sent: now,
            deadline: now + TIMEOUT,
            connection: None,
        };
        self.0.insert(id, request);
        id
    }

    /// Ends a request, if it is still under way.
    pub fn cancel(&mut self, id: RequestId, outbox: &mut Outbox) {
        if self.0.remove(&id).is_some() {
            outbox.cancel(id);
        }
    }

    /// Whether it is still under way.
    pub fn is_open(&self, id: RequestId) -> bool {
        self.0.contains_key(&id)
    }

    /// The memory of its reply so far.
    pub fn bytes_buffered_for(&self, id: RequestId) -> usize {
        let Some(request) = self.0.get(&id) else {
            return 0;
        };
        match &request.purpose {
            Purpose::Discovery(body) => body.capacity(),
            Purpose::List { reader, .. } => reader.held(),
            Purpose::Watch { decoder, .. } => decoder.as_ref().map_or(0, EventDecoder::held),
        }
    }

    /// The requests that have run out of time, with the failure that this stands for.
    pub fn overdue(&self, now: Instant) -> Vec<(RequestId, OwnRequestError)> {
        let mut overdue = Vec::new();
        for (id, request) in &self.0 {
            if now < request.deadline {
                continue;
            }
            let error = match request.purpose {
                Purpose::Watch {
                    decoder: Some(_), ..
                } => OwnRequestError::Silent,
                _ => OwnRequestError::Incomplete,
            };
            overdue.push((*id, error));
        }
        overdue
    }

    /// Reads the next part of a reply. Returns the request's watch, if that has something to do.
    pub fn take_reply(
        &mut self,
        id: RequestId,
        reply: OwnReply<'_>,
        store: &mut Store,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<(WatchId, Step)> {
        let request = self.0.get_mut(&id)?;
        let step = match reply {
            OwnReply::Head {
                code,
                headers,
                connection,
            } => request.read_head(code, headers, connection, now)?,
            OwnReply::Data(chunk) => match request.read_data(chunk, store, now) {
                Ok(()) => return None,
                Err(error) => Step::Failed(error),
            },
            OwnReply::End => request.read_end(store, now),
            OwnReply::Failed(error) => Step::Failed(error),
            OwnReply::ConnectionClosing => Step::ConnectionClosing,
        };
        let watch = request.watch;
        let goes_on = matches!(step, Step::Opened { .. } | Step::ConnectionClosing);
        if !goes_on {
            self.cancel(id, outbox);
        }
        Some((watch, step))
    }
}

impl PendingRequest {
    /// `None` if there is nothing to do until the body has come.
    fn read_head(
        &mut self,
        code: StatusCode,
        headers: &HeaderMap,
        connection: Option<ConnectionId>,
        now: Instant,
    ) -> Option<Step> {
        self.connection = connection;
        self.deadline = now + TIMEOUT;
        if code != StatusCode::OK {
            return Some(Step::Failed(self.refusal(code, headers)));
        }
        let Purpose::Watch {
            expected_form,
            decoder,
            overdue,
        } = &mut self.purpose
        else {
            return None;
        };
        let Some(BodyFormat {
            encoding,
            gzip: false,
        }) = BodyFormat::of(headers)
        else {
            return Some(Step::Failed(OwnRequestError::Unwatchable));
        };
        *decoder = Some(EventDecoder::new(encoding, *expected_form));
        self.deadline = *overdue;
        Some(Step::Opened {
            encoding,
            connection,
        })
    }

    fn refusal(&self, code: StatusCode, headers: &HeaderMap) -> OwnRequestError {
        OwnRequestError::Refused {
            verb: match self.purpose {
                Purpose::Discovery(_) => Verb::Get,
                Purpose::List { .. } => Verb::List,
                Purpose::Watch { .. } => Verb::Watch,
            },
            code,
            retry_after: status::retry_after(headers),
        }
    }

    fn read_data(
        &mut self,
        chunk: &[u8],
        store: &mut Store,
        now: Instant,
    ) -> Result<(), OwnRequestError> {
        match &mut self.purpose {
            Purpose::Discovery(body) if body.len() + chunk.len() <= MAX_OBJECT => {
                body.extend_from_slice(chunk);
                Ok(())
            }
            Purpose::List {
                reader,
                relist,
                end,
            } => {
                let read = reader.feed(chunk, &mut |listed| match listed {
                    Listed::Item(object) => {
                        if let Some(relist) = relist {
                            relist.item(store, &object, now);
                        }
                    }
                    Listed::End(last) => *end = Some(last),
                });
                read.map_err(|Unreadable| OwnRequestError::Unwatchable)
            }
            Purpose::Watch {
                decoder: Some(decoder),
                ..
            } => read_events(decoder, chunk, self.watch, &self.resource, store, now),
            Purpose::Discovery(_) | Purpose::Watch { .. } => Err(OwnRequestError::Incomplete),
        }
    }

    fn read_end(&mut self, store: &mut Store, now: Instant) -> Step {
        match &mut self.purpose {
            Purpose::Discovery(body) => match Resources::read(body) {
                Ok(resources) => Step::Discovered(resources),
                Err(Unreadable) => Step::Failed(OwnRequestError::Incomplete),
            },
            Purpose::List { relist, end, .. } => {
                let Some(ListEnd {
                    version: Some(version),
                    next_page,
                    ..
                }) = end.take()
                else {
                    return Step::Failed(OwnRequestError::Unwatchable);
                };
                match relist.take() {
                    None => Step::Listed(ListedVersion {
                        version,
                        sent: self.sent,
                        connection: self.connection,
                    }),
                    Some(relist) if !next_page.is_empty() => Step::NextPage(relist, next_page),
                    Some(relist) => {
                        relist.end(store, version, now);
                        Step::Relisted
                    }
                }
            }
            Purpose::Watch { .. } => Step::Closed,
        }
    }
}

fn read_events(
    decoder: &mut EventDecoder,
    chunk: &[u8],
    id: WatchId,
    resource: &ResourceKey,
    store: &mut Store,
    now: Instant,
) -> Result<(), OwnRequestError> {
    let mut has_error_event = false;
    let read = decoder.feed(chunk, |frame| {
        let event = frame.event()?;
        if event.kind == EventKind::Error {
            has_error_event = true;
            return Err(Unreadable);
        }
        events::delivered(store, id, resource, &event, now)
    });
    if let Some(watch) = store.watches.get_mut(id) {
        let is_mid_event = !decoder.partial().is_empty();
        watch.backlog.received(chunk.len(), is_mid_event, now);
    }
    match read {
        Ok(()) => Ok(()),
        Err(Unreadable) if has_error_event => Err(OwnRequestError::Ended),
        Err(Unreadable) => Err(OwnRequestError::Incomplete),
    }
}
