//! Checking that the apiserver behind a connection still has etcd. One that has not keeps its
//! watches open and answers pings.

use std::{collections::BTreeMap, time::Instant};

use super::{
    calls::{Purpose, Step},
    slot::{Context, Slot},
};
use crate::engine::{
    effect::{ConnectionId, HEALTH_PATH, Notice, RequestId, hides_health},
    ledger::Check,
};

struct Probe {
    link: Option<ConnectionId>,
    sent: Instant,
    /// The streams that were on the connection then.
    streams: Vec<RequestId>,
}

#[derive(Default)]
pub struct Health {
    probes: BTreeMap<RequestId, Probe>,
    is_failing: bool,
}

impl Health {
    /// Starts one check for each connection on which a watch needs one.
    pub fn check<'a>(
        &mut self,
        slots: impl Iterator<Item = &'a Slot> + Clone,
        cx: &mut Context<'_>,
    ) {
        let streams = || {
            slots
                .clone()
                .filter_map(|slot| Some((slot, slot.stream()?)))
        };
        for (slot, stream) in streams().filter(|(_, stream)| stream.can_be_checked()) {
            let link = stream.link;
            if cx.ledger.watch_needs(slot.id, cx.now) == Some(Check::Health)
                && self.probes.values().all(|probe| probe.link != link)
            {
                let watch = (slot.id, slot.target.resource.clone());
                let call = cx.calls.start(
                    watch,
                    Purpose::Health,
                    (HEALTH_PATH.into(), "*/*"),
                    Some(stream.call),
                    cx.now,
                );
                let beside = streams().filter(|(_, other)| other.link == link);
                let streams = beside.map(|(_, other)| other.call).collect();
                self.probes.insert(
                    call,
                    Probe {
                        link,
                        sent: cx.now,
                        streams,
                    },
                );
            }
        }
    }

    pub fn has_made(&self, call: RequestId) -> bool {
        self.probes.contains_key(&call)
    }

    pub fn take<'a>(
        &mut self,
        call: RequestId,
        step: Step,
        slots: impl Iterator<Item = &'a Slot>,
        cx: &mut Context<'_>,
    ) {
        cx.calls.cancel(call);
        let (Some(probe), false) = (
            self.probes.remove(&call),
            matches!(step, Step::ConnectionClosing),
        ) else {
            return;
        };
        let failure = match step {
            Step::Failed(error) if !error.code().is_some_and(hides_health) => Some(error),
            _ => None,
        };
        let is_checked = |slot: &&Slot| {
            slot.stream()
                .is_some_and(|stream| probe.streams.contains(&stream.call))
        };
        for slot in slots.filter(is_checked) {
            cx.ledger
                .health_checked(slot.id, failure.is_none(), probe.sent, cx.now);
        }
        if std::mem::replace(&mut self.is_failing, failure.is_some()) != self.is_failing {
            cx.calls
                .tell(failure.map_or(Notice::HealthyAgain, Notice::Unhealthy));
        }
    }
}
