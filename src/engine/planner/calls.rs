//! The proxy's own requests that are under way, and reading their replies.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use http::{HeaderMap, StatusCode, header};

use crate::{
    api::{
        MAX_OBJECT, ResourceVersion, Unreadable,
        discovery::Resources,
        event::{Decoder, EventKind},
        list::{ListEnd, ListReader, Listed},
        media::{Encoding, Framing},
        object::Origin,
        route::Verb,
    },
    engine::{
        coverage::WatchId,
        effect::{ConnectionId, Effect, Notice, Outbox, OwnReply, OwnRequestError, RequestId},
        key::ResourceKey,
        ledger::{Ledger, Survey},
    },
};

/// For a reply's head, and again for its body unless it is a watch.
const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: u64 = 300;

/// What a call is for, with what it has read so far.
pub enum Purpose {
    Discovery(Vec<u8>),
    /// For the resource's version alone, or for a survey.
    List {
        reader: ListReader,
        survey: Option<Survey>,
        end: Option<ListEnd>,
    },
    Watch {
        origin: Origin,
        decoder: Option<Decoder>,
        overdue: Instant,
    },
    Health,
}

/// What has come of a call.
pub enum Step {
    Discovered(Resources),
    Listed {
        version: ResourceVersion,
        sent: Instant,
        link: Option<ConnectionId>,
    },
    /// A survey, and the token of its next page.
    Paged(Survey, String),
    Surveyed,
    Opened {
        encoding: Encoding,
        link: Option<ConnectionId>,
    },
    Closed,
    Healthy,
    ConnectionClosing,
    Failed(OwnRequestError),
}

impl Step {
    /// A watch can do without discovery, so a refusal counts too.
    pub fn may_settle_discovery(&self) -> bool {
        match self {
            Self::Failed(error) => error.code() == Some(403),
            step => matches!(step, Self::Discovered(_)),
        }
    }
}

struct PendingRequest {
    watch: (WatchId, ResourceKey),
    purpose: Purpose,
    sent: Instant,
    deadline: Instant,
    link: Option<ConnectionId>,
}

#[derive(Default)]
pub struct Calls {
    open: BTreeMap<RequestId, PendingRequest>,
    pub outbox: Outbox,
}

impl Calls {
    pub fn start(
        &mut self,
        watch: (WatchId, ResourceKey),
        purpose: Purpose,
        (target, accept): (String, &'static str),
        beside: Option<RequestId>,
        now: Instant,
    ) -> RequestId {
        let call = self.outbox.get(target, accept, beside);
        let (sent, deadline) = (now, now + TIMEOUT);
        self.open.insert(
            call,
            PendingRequest {
                watch,
                purpose,
                sent,
                deadline,
                link: None,
            },
        );
        call
    }

    pub fn cancel(&mut self, id: RequestId) {
        self.outbox
            .effects
            .extend(self.open.remove(&id).map(|_| Effect::Cancel(id)));
    }

    pub fn is_open(&self, id: RequestId) -> bool {
        self.open.contains_key(&id)
    }

    pub fn tell(&mut self, notice: Notice) {
        self.outbox.effects.push(Effect::Tell(notice));
    }

    pub fn bytes_buffered_for(&self, id: RequestId) -> usize {
        self.open.get(&id).map_or(0, |call| match &call.purpose {
            Purpose::Discovery(body) => body.capacity(),
            Purpose::List { reader, .. } => reader.held(),
            Purpose::Watch { decoder, .. } => decoder.as_ref().map_or(0, Decoder::held),
            Purpose::Health => 0,
        })
    }

    /// The calls that have run out of time, with the failure that this stands for.
    pub fn overdue(&self, now: Instant) -> Vec<(RequestId, OwnRequestError)> {
        let overdue = self.open.iter().filter(|(_, call)| call.deadline <= now);
        let failure = |call: &PendingRequest| match call.purpose {
            Purpose::Watch {
                decoder: Some(_), ..
            } => OwnRequestError::Silent,
            _ => OwnRequestError::Incomplete,
        };
        overdue.map(|(id, call)| (*id, failure(call))).collect()
    }

    /// Gives the watch that the call was made for, if the news means something for it.
    pub fn take(
        &mut self,
        id: RequestId,
        news: OwnReply<'_>,
        ledger: &mut Ledger,
        now: Instant,
    ) -> Option<(WatchId, Step)> {
        let call = self.open.get_mut(&id)?;
        let step = match news {
            OwnReply::Head {
                code,
                headers,
                link,
            } => call.head(code, headers, link, now),
            OwnReply::Data(chunk) => call.read(chunk, ledger, now).map(|()| None),
            OwnReply::End => call.end(ledger, now).map(Some),
            OwnReply::Failed(error) => Err(error),
            OwnReply::ConnectionClosing => Ok(Some(Step::ConnectionClosing)),
        };
        let (step, watch) = (
            step.unwrap_or_else(|error| Some(Step::Failed(error)))?,
            call.watch.0,
        );
        if !matches!(step, Step::Opened { .. } | Step::ConnectionClosing) {
            self.cancel(id);
        }
        Some((watch, step))
    }
}

impl PendingRequest {
    fn head(
        &mut self,
        code: StatusCode,
        headers: &HeaderMap,
        link: Option<ConnectionId>,
        now: Instant,
    ) -> Result<Option<Step>, OwnRequestError> {
        (self.link, self.deadline) = (link, now + TIMEOUT);
        if code != StatusCode::OK {
            return Err(self.refusal(code, headers));
        }
        match &mut self.purpose {
            Purpose::Health => Ok(Some(Step::Healthy)),
            Purpose::Watch {
                origin,
                decoder,
                overdue,
            } => {
                let framing = Framing::of(headers).filter(|framing| !framing.gzip);
                let encoding = framing.ok_or(OwnRequestError::Unwatchable)?.encoding;
                (*decoder, self.deadline) = (Some(Decoder::new(encoding, *origin)), *overdue);
                Ok(Some(Step::Opened { encoding, link }))
            }
            Purpose::Discovery(_) | Purpose::List { .. } => Ok(None),
        }
    }

    fn refusal(&self, code: StatusCode, headers: &HeaderMap) -> OwnRequestError {
        let seconds = headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after =
            seconds.map(|seconds: u64| Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER)));
        let verb = match self.purpose {
            Purpose::Discovery(_) | Purpose::Health => Verb::Get,
            Purpose::List { .. } => Verb::List,
            Purpose::Watch { .. } => Verb::Watch,
        };
        OwnRequestError::Refused {
            verb,
            code,
            retry_after,
        }
    }

    fn read(
        &mut self,
        chunk: &[u8],
        ledger: &mut Ledger,
        now: Instant,
    ) -> Result<(), OwnRequestError> {
        match &mut self.purpose {
            Purpose::Discovery(body) if body.len() + chunk.len() <= MAX_OBJECT => {
                body.extend_from_slice(chunk);
                Ok(())
            }
            Purpose::List {
                reader,
                survey,
                end,
            } => {
                let read = reader.feed(chunk, &mut |listed| match listed {
                    Listed::Item(object) => {
                        _ = survey
                            .as_mut()
                            .map(|survey| ledger.survey_showed(survey, &object, now))
                    }
                    Listed::End(last) => *end = Some(last),
                });
                read.map_err(|Unreadable| OwnRequestError::Unwatchable)
            }
            Purpose::Watch {
                decoder: Some(decoder),
                ..
            } => {
                let ((id, resource), mut error) = (&self.watch, OwnRequestError::Incomplete);
                let read = decoder.feed(chunk, |frame| {
                    let event = frame.event()?;
                    if event.kind == EventKind::Error {
                        error = OwnRequestError::Ended;
                        return Err(Unreadable);
                    }
                    ledger.watch_delivered(*id, resource, &event, now)
                });
                if let Some(watch) = ledger.watch(*id) {
                    let is_mid_event = !decoder.partial().is_empty();
                    watch.backlog.received(chunk.len(), is_mid_event, now);
                }
                read.map_err(|Unreadable| error)
            }
            _ => Err(OwnRequestError::Incomplete),
        }
    }

    fn end(&mut self, ledger: &mut Ledger, now: Instant) -> Result<Step, OwnRequestError> {
        match &mut self.purpose {
            Purpose::Discovery(body) => Resources::read(body)
                .map(Step::Discovered)
                .map_err(|Unreadable| OwnRequestError::Incomplete),
            Purpose::List { survey, end, .. } => {
                let end = end.take().ok_or(OwnRequestError::Unwatchable)?;
                let version = end.version.ok_or(OwnRequestError::Unwatchable)?;
                let Some(survey) = survey.take() else {
                    return Ok(Step::Listed {
                        version,
                        sent: self.sent,
                        link: self.link,
                    });
                };
                if !end.next_page.is_empty() {
                    return Ok(Step::Paged(survey, end.next_page));
                }
                ledger.end_survey(survey, version, now);
                Ok(Step::Surveyed)
            }
            Purpose::Watch { .. } | Purpose::Health => Ok(Step::Closed),
        }
    }
}
