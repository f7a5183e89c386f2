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
        effect::{CallError, CallId, Effect, LinkId, News, Notice, Outbox},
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
        link: Option<LinkId>,
    },
    /// A survey, and the token of its next page.
    Paged(Survey, String),
    Surveyed,
    Opened {
        encoding: Encoding,
        link: Option<LinkId>,
    },
    Closed,
    Healthy,
    LinkClosing,
    Failed(CallError),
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

struct Call {
    watch: (WatchId, ResourceKey),
    purpose: Purpose,
    sent: Instant,
    deadline: Instant,
    link: Option<LinkId>,
}

#[derive(Default)]
pub struct Calls {
    open: BTreeMap<CallId, Call>,
    pub outbox: Outbox,
}

impl Calls {
    pub fn start(
        &mut self,
        watch: (WatchId, ResourceKey),
        purpose: Purpose,
        (target, accept): (String, &'static str),
        beside: Option<CallId>,
        now: Instant,
    ) -> CallId {
        let call = self.outbox.get(target, accept, beside);
        let (sent, deadline) = (now, now + TIMEOUT);
        self.open.insert(
            call,
            Call {
                watch,
                purpose,
                sent,
                deadline,
                link: None,
            },
        );
        call
    }

    pub fn cancel(&mut self, id: CallId) {
        self.outbox
            .effects
            .extend(self.open.remove(&id).map(|_| Effect::Cancel(id)));
    }

    pub fn is_open(&self, id: CallId) -> bool {
        self.open.contains_key(&id)
    }

    pub fn tell(&mut self, notice: Notice) {
        self.outbox.effects.push(Effect::Tell(notice));
    }

    pub fn held_by(&self, id: CallId) -> usize {
        self.open.get(&id).map_or(0, |call| match &call.purpose {
            Purpose::Discovery(body) => body.capacity(),
            Purpose::List { reader, .. } => reader.held(),
            Purpose::Watch { decoder, .. } => decoder.as_ref().map_or(0, Decoder::held),
            Purpose::Health => 0,
        })
    }

    /// The calls that have run out of time, with the failure that this stands for.
    pub fn overdue(&self, now: Instant) -> Vec<(CallId, CallError)> {
        let overdue = self.open.iter().filter(|(_, call)| call.deadline <= now);
        let failure = |call: &Call| match call.purpose {
            Purpose::Watch {
                decoder: Some(_), ..
            } => CallError::Silent,
            _ => CallError::Incomplete,
        };
        overdue.map(|(id, call)| (*id, failure(call))).collect()
    }

    /// Gives the watch that the call was made for, if the news means something for it.
    pub fn take(
        &mut self,
        id: CallId,
        news: News<'_>,
        ledger: &mut Ledger,
        now: Instant,
    ) -> Option<(WatchId, Step)> {
        let call = self.open.get_mut(&id)?;
        let step = match news {
            News::Head {
                code,
                headers,
                link,
            } => call.head(code, headers, link, now),
            News::Data(chunk) => call.read(chunk, ledger, now).map(|()| None),
            News::End => call.end(ledger, now).map(Some),
            News::Failed(error) => Err(error),
            News::LinkClosing => Ok(Some(Step::LinkClosing)),
        };
        let (step, watch) = (
            step.unwrap_or_else(|error| Some(Step::Failed(error)))?,
            call.watch.0,
        );
        if !matches!(step, Step::Opened { .. } | Step::LinkClosing) {
            self.cancel(id);
        }
        Some((watch, step))
    }
}

impl Call {
    fn head(
        &mut self,
        code: StatusCode,
        headers: &HeaderMap,
        link: Option<LinkId>,
        now: Instant,
    ) -> Result<Option<Step>, CallError> {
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
                let encoding = framing.ok_or(CallError::Unwatchable)?.encoding;
                (*decoder, self.deadline) = (Some(Decoder::new(encoding, *origin)), *overdue);
                Ok(Some(Step::Opened { encoding, link }))
            }
            Purpose::Discovery(_) | Purpose::List { .. } => Ok(None),
        }
    }

    fn refusal(&self, code: StatusCode, headers: &HeaderMap) -> CallError {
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
        CallError::Refused {
            verb,
            code,
            retry_after,
        }
    }

    fn read(&mut self, chunk: &[u8], ledger: &mut Ledger, now: Instant) -> Result<(), CallError> {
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
                read.map_err(|Unreadable| CallError::Unwatchable)
            }
            Purpose::Watch {
                decoder: Some(decoder),
                ..
            } => {
                let ((id, resource), mut error) = (&self.watch, CallError::Incomplete);
                let read = decoder.feed(chunk, |frame| {
                    let event = frame.event()?;
                    if event.kind == EventKind::Error {
                        error = CallError::Ended;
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
            _ => Err(CallError::Incomplete),
        }
    }

    fn end(&mut self, ledger: &mut Ledger, now: Instant) -> Result<Step, CallError> {
        match &mut self.purpose {
            Purpose::Discovery(body) => Resources::read(body)
                .map(Step::Discovered)
                .map_err(|Unreadable| CallError::Incomplete),
            Purpose::List { survey, end, .. } => {
                let end = end.take().ok_or(CallError::Unwatchable)?;
                let version = end.version.ok_or(CallError::Unwatchable)?;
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
