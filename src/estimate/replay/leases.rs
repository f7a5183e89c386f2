//! Replaying an election. Its Leases are protobuf, which the engine reads fastest.

use bytes::Bytes;
use http::{Method, StatusCode};

use super::{
    Replay, Step,
    cluster::{Place, State},
    wire::{
        Kind, {self},
    },
};
use crate::{
    api::{
        lease::{ACQUIRE_TIME, DURATION, Edit, HOLDER, Lease, Mark, RENEW_TIME, SPEC, TRANSITIONS},
        media::Encoding,
        protobuf::{Envelope, field, put, put_number},
        route::{Route, Verb, decode_path},
    },
    engine::{Decision, HandBack, Incoming, QUIET_STRETCH},
    estimate::request::Outcome,
};

/// For a log without bodies: client-go's default, and the longest that is common.
const USUAL_SECONDS: u32 = 15;
const LONG_SECONDS: u32 = 270;

struct Spec {
    /// 0 for none.
    holder: u32,
    seconds: u32,
    renewed: u64,
    is_election: bool,
    mark: Option<Mark>,
}

impl Replay<'_> {
    pub(super) fn lease(&mut self, step: Step<'_>) -> bool {
        let (facts, passage) = (&step.request.facts, step.passage);
        let place = step.place(step.request.object(step.route));
        let existed = facts.outcome != Outcome::Absent && facts.code != 201;
        let state = self.catch_up(place, passage.before, Some(existed));
        let is_write = step.route.verb.is_write();
        let mut spec = Spec {
            holder: facts.body.map_or(facts.process | 1, |it| it.digest),
            seconds: match facts.body {
                Some(body) => body.lease_seconds,
                None if step.is_hopeful && is_write => LONG_SECONDS,
                None => USUAL_SECONDS,
            },
            renewed: if is_write {
                facts.received.map_or(0, |it| it.0)
            } else {
                state.version
            },
            is_election: facts.is_election.unwrap_or(step.is_hopeful),
            mark: None,
        };
        if !is_write && spec.is_election {
            // A standby reads what its leader's sidecar has stretched.
            let stretch = QUIET_STRETCH.as_secs();
            spec.mark = Some(Mark {
                from: spec.seconds,
                to: spec.seconds.saturating_add(stretch as u32),
            });
            spec.renewed += (self.now - self.start.1).as_secs() / stretch;
        }
        let body = match is_write {
            true => encode(place, state.version, &spec).into(),
            false => Bytes::new(),
        };
        let headers = self.headers.clone();
        let incoming = step.incoming(headers.of(Kind::Protobuf), &body);
        if self.enter(|engine, now| engine.needs_lease_read(&incoming, now)) {
            self.read_before(
                incoming,
                encode(place, state.version, &Spec { renewed: 1, ..spec }),
            );
        }
        let state = State {
            marks: passage.after,
            ..state
        };
        let ticket = match self.ask(step, Kind::Protobuf, &body, false) {
            Ok(ticket) => ticket,
            Err(is_right) => {
                self.cluster.store(place, state);
                return is_right;
            }
        };
        if facts.outcome != Outcome::Success {
            self.reply(ticket, step.code(), Kind::Json, |_| {
                wire::failure(&step, place.name)
            });
            return false;
        }
        let stored = match is_write {
            true => self.change(
                place,
                State {
                    exists: true,
                    ..state
                },
            ),
            false => state,
        };
        let stretched = ticket
            .body()
            .and_then(|it| Lease::read(it, Encoding::Protobuf).ok());
        if let Some(stretched) = stretched {
            (spec.seconds, spec.mark) = (stretched.seconds, stretched.mark);
        }
        self.reply(ticket, step.code(), Kind::Protobuf, |_| {
            encode(place, stored.version, &spec)
        });
        if is_write {
            self.announce(place);
        }
        false
    }

    /// The read that the proxy makes of a Lease that it is about to write, and has not seen.
    fn read_before(&mut self, write: Incoming<'_>, stored: Vec<u8>) {
        let (route, body) = (
            Route {
                verb: Verb::Get,
                ..*write.route
            },
            Bytes::new(),
        );
        let read = Incoming {
            method: &Method::GET,
            route: &route,
            body: Some(&body),
            ..write
        };
        if let Decision::Forward(ticket) = self.enter(|engine, now| engine.request(read, now)) {
            self.cluster.own.add_one();
            self.reply(ticket, StatusCode::OK, Kind::Protobuf, |_| stored);
        }
    }

    /// It is a read and a write.
    pub(super) fn hand_back(&mut self, hand_back: &HandBack) {
        self.cluster.own.add_one();
        self.cluster.own.add_one();
        self.enter(|engine, now| engine.tried_hand_back(hand_back, true, now));
        let path = decode_path(&hand_back.path);
        let Route {
            resource,
            namespace,
            name,
            ..
        } = Route::parse(&Method::PUT, &path, "");
        let place = Place {
            resource,
            namespace,
            name,
        };
        if let Some(state) = self.cluster.state(place) {
            self.change(place, state);
            self.announce(place);
        }
    }
}

fn encode(place: Place<'_>, version: u64, spec: &Spec) -> Vec<u8> {
    let [mut metadata, mut fields, mut message] = [(); 3].map(|()| Vec::with_capacity(128));
    put(&mut metadata, field::NAME, place.name.as_bytes());
    put(&mut metadata, field::NAMESPACE, place.namespace.as_bytes());
    put(
        &mut metadata,
        field::RESOURCE_VERSION,
        version.to_string().as_bytes(),
    );
    if spec.holder != 0 {
        put(&mut fields, HOLDER, spec.holder.to_string().as_bytes());
    }
    put_number(&mut fields, DURATION, spec.seconds.into());
    put(&mut fields, RENEW_TIME, &spec.renewed.to_le_bytes());
    if spec.is_election {
        put(&mut fields, ACQUIRE_TIME, &[]);
        put_number(&mut fields, TRANSITIONS, 0);
    }
    put(&mut message, field::METADATA, &metadata);
    put(&mut message, SPEC, &fields);
    let envelope = Envelope {
        api_version: "coordination.k8s.io/v1",
        kind: "Lease",
        message: &message,
    };
    let lease = envelope.seal();
    match spec.mark {
        Some(mark) => Edit::stretching(mark)
            .apply(&lease, Encoding::Protobuf)
            .unwrap_or(lease),
        None => lease,
    }
}
