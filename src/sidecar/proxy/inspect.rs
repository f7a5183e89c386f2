//! Showing a relayed stream to the engine before the operator gets each piece.

use std::{sync::Arc, time::Instant};

use http::response::Parts;

use crate::{
    engine::{Incoming, Inspection},
    memory::{Charge, Use},
    sidecar::driver::Driver,
};

pub struct Inspector {
    engine: Arc<Driver>,
    pub inspection: Inspection,
    charge: Charge,
}

impl Inspector {
    /// `None` when the reply's body is of no interest.
    pub fn of(
        engine: &Arc<Driver>,
        request: &Incoming<'_>,
        sent: Instant,
        reply: &Parts,
    ) -> Option<Self> {
        let inspection = engine.enter(|engine, now| {
            engine.begin_inspection(
                request.route,
                request.headers,
                sent,
                reply.status,
                &reply.headers,
                now,
            )
        })?;
        Some(Self {
            engine: engine.clone(),
            inspection,
            charge: Charge::new(Use::Item),
        })
    }

    pub fn inspect(&mut self, chunk: &[u8]) {
        self.engine
            .enter(|engine, now| engine.inspect(&mut self.inspection, chunk, now));
        while !self.charge.cover(self.inspection.held()) {
            self.engine
                .enter(|engine, now| engine.shed(&mut self.inspection, now));
        }
    }
}

impl Drop for Inspector {
    fn drop(&mut self) {
        if let Some(stream) = self.inspection.stream() {
            self.engine
                .enter(|engine, now| engine.stream_closed(stream, now));
        }
    }
}
