//! The watches whose events `--calm` or `--coalesce` may hold. `engine/floods/` decides which are.

mod body;
mod markers;

use std::sync::Arc;

pub use body::ThinnedBody;
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header, request, response};
pub use markers::Markers;

use super::{Proxy, body::Body};
use crate::{
    api::{
        media::{BodyFormat, JSON},
        route::{Query, Route},
        status,
    },
    engine::{Resume, ThinnedWatch},
    sidecar::{driver::Driver, telemetry::Telemetry},
};

/// Marks a request whose reply has to be cut into events, and so must come plain.
#[derive(Clone, Copy)]
pub struct NeedsPlainEvents;

/// One such watch, from its request on. Dropping this tells the engine that it has ended.
pub struct Thinning {
    watch: ThinnedWatch,
    driver: Arc<Driver>,
    markers: Arc<Markers>,
    telemetry: Arc<Telemetry>,
}

impl Thinning {
    /// For a request to watch. `None` if none of its events would be held.
    pub fn begin(proxy: &Proxy, request: &request::Parts, route: &Route<'_>) -> Option<Self> {
        let watch = proxy
            .engine
            .enter(|engine, now| engine.floods().open_watch(route, &request.headers, now))?;
        Some(Self {
            watch,
            driver: proxy.engine.clone(),
            markers: proxy.markers.clone(),
            telemetry: proxy.telemetry.clone(),
        })
    }

    /// The request as it is to be served, with the version that the engine resumes it from.
    pub fn request(&self, original: &request::Parts) -> request::Parts {
        let mut request = original.clone();
        request.extensions.insert(NeedsPlainEvents);
        if let Resume::From(version) = self.watch.resume {
            let rest =
                Query(original.uri.query().unwrap_or_default()).without(&["resourceVersion"]);
            let target = format!("{}?resourceVersion={version}&{rest}", original.uri.path());
            if let Ok(uri) = Uri::try_from(target) {
                request.uri = uri;
            }
        }
        request
    }

    /// Wraps the body of the reply, if the apiserver has accepted the watch.
    pub fn wrap(mut self, reply: &mut response::Parts, mut body: Body) -> Body {
        if reply.status != StatusCode::OK {
            return body;
        }
        if self.watch.resume == Resume::Relist {
            // The error is inside the stream, as the apiserver's own is. Every client reads JSON.
            body = Body::Whole(status::expired_event().into());
            reply.headers =
                HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        }
        let encoding = match BodyFormat::of(&reply.headers) {
            Some(format) if !format.gzip => Some(format.encoding),
            _ => None,
        };
        let needs_marker = self.driver.enter(|engine, now| {
            engine
                .floods()
                .watch_accepted(&mut self.watch, encoding, now)
        });
        if !needs_marker {
            self.markers.remove(self.watch.key);
        }
        // A short watch that a gateway has buffered has a length, which holding events changes.
        reply.headers.remove(header::CONTENT_LENGTH);
        // This wraps the relay, so the engine sees each event however long that is held.
        ThinnedBody::new(body, self).into()
    }
}

impl Drop for Thinning {
    fn drop(&mut self) {
        self.driver
            .enter(|engine, now| engine.floods().close_watch(&self.watch, now));
    }
}
