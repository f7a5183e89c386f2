//! Replays the requests on Leases. The placeholders are protobuf, which the engine reads fastest.

use bytes::Bytes;
use http::{Method, StatusCode};

use super::{
    CheckedDecision, Disposition, Replay, Step, apiserver::ObjectRef, headers::HeaderSet,
    placeholders::ObjectState,
};
use crate::{
    api::{
        lease::{
            ACQUIRE_TIME, DURATION, Edit, HOLDER, Lease, RENEW_TIME, SPEC, StretchAnnotation,
            TRANSITIONS,
        },
        media::Encoding,
        protobuf::{Envelope, field, put, put_number},
        route::{Route, Verb, decode_path},
    },
    engine::{Decision, HandBack, InFlight, Incoming, USUAL_STRETCH},
    estimate::{request::RequestOutcome, scenario::Bound},
};

/// The duration to assume if the log lacks the body: client-go's default.
const USUAL_SECONDS: u32 = 15;
/// The duration to assume for a write at the high bound: the longest that is common.
const LONG_SECONDS: u32 = 270;
/// Enough for each part of an encoded Lease with ordinary names.
const BUFFER_BYTES: usize = 128;

/// The fields of a placeholder Lease.
#[derive(Clone, Copy)]
struct LeaseSpec {
    /// Stands for `holderIdentity`.
    holder: Option<u32>,
    seconds: u32,
    /// Stands for `renewTime`.
    renewed: u64,
    /// Whether the Lease has the fields that client-go's leader election sets.
    is_election: bool,
    /// The annotation that says that the Lease is stretched.
    stretch: Option<StretchAnnotation>,
}

impl Replay<'_> {
    /// Replays a read or a write of a Lease.
    pub(super) fn replay_lease(&mut self, step: Step<'_>) -> Disposition {
        let facts = &step.request.facts;
        let lease = ObjectRef::new(step.route, step.request.object_name(step.route));
        let existed = facts.outcome != RequestOutcome::NotFound && facts.code != Some(201);
        let mut state = self.catch_up(lease, step.transition.before, Some(existed));

        let spec = self.lease_spec(&step, state.version);
        let body = if step.route.verb.is_write() {
            spec.encode(lease, state.version).into()
        } else {
            Bytes::new()
        };
        let header_sets = self.headers.clone();
        let headers = step.headers(header_sets.get(HeaderSet::Protobuf));
        let incoming = step.incoming(&headers, &body);
        if self.call_engine(|engine, now| engine.needs_lease_read(&incoming, now)) {
            let earlier = LeaseSpec { renewed: 1, ..spec };
            self.read_before_write(incoming, earlier.encode(lease, state.version));
        }

        state.last_changes = step.transition.after;
        match self.decide(step, HeaderSet::Protobuf, &body) {
            CheckedDecision::Forward(in_flight) => {
                self.forward_lease(in_flight, step, lease, state, spec);
                Disposition::Forwarded
            }
            CheckedDecision::RightAnswer => {
                self.apiserver.store(lease, state);
                Disposition::Saved
            }
            CheckedDecision::WrongAnswer => {
                self.apiserver.store(lease, state);
                Disposition::Forwarded
            }
        }
    }

    /// Returns the Lease that the request writes, or that it reads when the Lease is at `version`.
    fn lease_spec(&self, step: &Step<'_>, version: u64) -> LeaseSpec {
        let facts = &step.request.facts;
        let is_write = step.route.verb.is_write();
        let is_high_bound = step.bound == Bound::High;
        let mut spec = LeaseSpec {
            holder: match facts.lease {
                Some(logged) => logged.holder,
                None => Some(facts.process),
            },
            seconds: match facts.lease {
                Some(logged) => logged.seconds,
                None if is_write && is_high_bound => LONG_SECONDS,
                None => USUAL_SECONDS,
            },
            renewed: if is_write {
                facts.received.map_or(0, |time| time.0)
            } else {
                version
            },
            is_election: facts.is_election.unwrap_or(is_high_bound),
            stretch: None,
        };
        if !is_write && spec.is_election {
            // A standby reads a Lease that its leader's sidecar has stretched, and renews once in
            // each stretch.
            let stretch_seconds = USUAL_STRETCH.as_secs();
            spec.stretch = Some(StretchAnnotation {
                from: spec.seconds,
                to: spec.seconds.saturating_add(stretch_seconds as u32),
            });
            spec.renewed += self.clock.elapsed().as_secs() / stretch_seconds;
        }
        spec
    }

    /// Applies a request to the fake apiserver, and then gives the engine the reply and the event.
    fn forward_lease(
        &mut self,
        in_flight: InFlight,
        step: Step<'_>,
        lease: ObjectRef<'_>,
        mut state: ObjectState,
        mut spec: LeaseSpec,
    ) {
        if step.request.facts.outcome != RequestOutcome::Success {
            self.reply_with_failure(in_flight, step, lease.name);
            return;
        }
        let is_write = step.route.verb.is_write();
        if is_write {
            state.exists = true;
            state = self.apiserver.store_new_version(lease, state);
        }
        // The engine stretches a Lease by replacing the body, and the reply must show the result.
        if let Some(body) = in_flight.body()
            && let Ok(stretched) = Lease::read(body, Encoding::Protobuf)
        {
            spec.seconds = stretched.seconds;
            spec.stretch = stretched.annotation;
        }
        self.reply(in_flight, step.code(), HeaderSet::Protobuf, |_| {
            spec.encode(lease, state.version)
        });
        if is_write {
            self.send_event(lease);
        }
    }

    /// Simulates the GET that the proxy makes before a write to a Lease that it has not seen.
    fn read_before_write(&mut self, write: Incoming<'_>, stored_lease: Vec<u8>) {
        let route = Route {
            verb: Verb::Get,
            ..*write.route
        };
        let no_body = Bytes::new();
        let read = Incoming {
            method: &Method::GET,
            route: &route,
            body: Some(&no_body),
            ..write
        };
        let decision = self.call_engine(|engine, now| engine.request(read, now));
        if let Decision::Forward(in_flight) = decision {
            self.apiserver.own_requests.add(1);
            self.reply(in_flight, StatusCode::OK, HeaderSet::Protobuf, |_| {
                stored_lease
            });
        }
    }

    /// Simulates handing back a stretched Lease, which always succeeds.
    pub(super) fn hand_back(&mut self, hand_back: &HandBack) {
        // A hand-back is a read and a write.
        self.apiserver.own_requests.add(2);
        self.call_engine(|engine, now| engine.tried_hand_back(hand_back, true, now));
        let path = decode_path(&hand_back.path);
        let route = Route::parse(&Method::PUT, &path, "");
        let lease = ObjectRef::new(&route, route.name);
        if let Some(state) = self.apiserver.state(lease) {
            self.publish_change(lease, state);
        }
    }
}

impl LeaseSpec {
    /// Returns the whole Lease in protobuf.
    fn encode(&self, lease: ObjectRef<'_>, version: u64) -> Vec<u8> {
        let mut metadata = Vec::with_capacity(BUFFER_BYTES);
        put(&mut metadata, field::NAME, lease.name.as_bytes());
        put(&mut metadata, field::NAMESPACE, lease.namespace.as_bytes());
        let version = version.to_string();
        put(&mut metadata, field::RESOURCE_VERSION, version.as_bytes());

        let mut spec = Vec::with_capacity(BUFFER_BYTES);
        if let Some(holder) = self.holder {
            put(&mut spec, HOLDER, holder.to_string().as_bytes());
        }
        put_number(&mut spec, DURATION, self.seconds.into());
        put(&mut spec, RENEW_TIME, &self.renewed.to_le_bytes());
        if self.is_election {
            put(&mut spec, ACQUIRE_TIME, &[]);
            put_number(&mut spec, TRANSITIONS, 0);
        }

        let mut message = Vec::with_capacity(BUFFER_BYTES);
        put(&mut message, field::METADATA, &metadata);
        put(&mut message, SPEC, &spec);
        let envelope = Envelope {
            api_version: "coordination.k8s.io/v1",
            kind: "Lease",
            message: &message,
        };
        let unstretched = envelope.seal();
        match self.stretch {
            Some(annotation) => Edit::stretching(annotation)
                .apply(&unstretched, Encoding::Protobuf)
                .unwrap_or(unstretched),
            None => unstretched,
        }
    }
}
