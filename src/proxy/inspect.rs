//! Showing a relayed stream to the engine before the operator gets each piece.

use std::sync::Arc;

use http::Response;

use crate::{
    api::route::Route,
    engine::Inspection,
    memory::{Charge, Use},
    watch::Driver,
};

pub struct Inspector {
    engine: Arc<Driver>,
    pub inspection: Inspection,
    charge: Charge,
}

impl Inspector {
    /// `None` when the reply's body is of no interest.
    pub fn of<B>(engine: &Arc<Driver>, route: &Route<'_>, reply: &Response<B>) -> Option<Self> {
        let inspection = engine.enter(|engine, now| {
            engine.begin_inspection(route, reply.status(), reply.headers(), now)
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
