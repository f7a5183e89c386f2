//! Shows a relayed list or watch to the engine, each chunk before the caller gets it.

use std::{sync::Arc, time::Instant};

use http::{HeaderMap, response::Parts};

use crate::{
    engine::{ConnectionId, Incoming, Inspection, NewStream},
    memory::{Charge, MemoryUse},
    sidecar::driver::Driver,
};

/// The engine's reading of one reply, with the charge for the memory that the reading takes.
/// Dropping the inspector of a stream tells the engine that the stream has closed.
pub struct Inspector {
    driver: Arc<Driver>,
    inspection: Inspection,
    charge: Charge,
}

impl Inspector {
    /// Starts to inspect `reply`. Returns `None` if the engine has no interest in its body.
    pub fn begin(
        driver: &Arc<Driver>,
        request: &Incoming<'_>,
        sent: Instant,
        reply: &Parts,
    ) -> Option<Self> {
        let inspection = driver.enter(|engine, now| {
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
            driver: driver.clone(),
            inspection,
            charge: Charge::new(MemoryUse::Decoding),
        })
    }

    /// Makes the watch a stream that later watches can join. Call this before the first chunk.
    pub fn open_stream(
        &mut self,
        new_stream: &NewStream,
        reply_headers: &HeaderMap,
        connection: Option<ConnectionId>,
    ) {
        self.driver.enter(|engine, now| {
            engine.open_stream(
                new_stream,
                &mut self.inspection,
                reply_headers,
                connection,
                now,
            )
        });
    }

    /// Gives the engine the next chunk of the body.
    pub fn inspect(&mut self, chunk: &[u8]) {
        self.driver
            .enter(|engine, now| engine.inspect(&mut self.inspection, chunk, now));
        // The loop ends, since the engine keeps nothing after the second `shed`.
        while !self.charge.try_resize(self.inspection.held()) {
            self.driver
                .enter(|engine, now| engine.shed(&mut self.inspection, now));
        }
    }

    /// How far the engine has read.
    pub fn inspection(&self) -> &Inspection {
        &self.inspection
    }
}

impl Drop for Inspector {
    fn drop(&mut self) {
        if let Some(stream) = self.inspection.stream() {
            self.driver
                .enter(|engine, now| engine.stream_closed(stream, now));
        }
    }
}
