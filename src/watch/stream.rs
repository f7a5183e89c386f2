//! One watch request: where it starts, and feeding its events to the ledger.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use tokio::time::Instant;

use super::{client::CallError, machine::Watch};
use crate::{
    api::{
        Unreadable, Version,
        event::{Event, EventKind},
        frames::Frames,
        list::{ListReader, Listed},
        media::{Encoding, Framing, JSON},
        object::{Origin, Shape},
    },
    ledger::Coverage,
    upstream::{BodyError, Link, ReplyBody},
};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";

/// Each renewal costs two audit records.
const SECONDS: std::ops::Range<u64> = 6 * 3600..12 * 3600;
/// Without pings, the watch's own end is the only sign of life that crosses a relay.
const SECONDS_ON_HTTP1: std::ops::Range<u64> = 600..1200;

pub enum Ending {
    /// Its timeout has passed, or it moves to another connection.
    Planned,
    Early,
    /// Events may have been missed.
    Broken(&'static str),
}

pub struct Stream {
    body: ReplyBody,
    encoding: Encoding,
    frames: Frames,
    origin: Origin,
    pub has_status: bool,
    /// Where to resume.
    pub version: Version,
    pub opened: Instant,
    timeout: Duration,
}

impl Watch {
    pub(super) fn base_path(&self) -> String {
        match self.resource.resource().group {
            "" => format!("/api/{}", self.flavor.version),
            group => format!("/apis/{group}/{}", self.flavor.version),
        }
    }

    fn target(&self, parameters: &str) -> String {
        let escape =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let namespace = self
            .scope
            .namespace
            .as_ref()
            .map(|name| format!("/namespaces/{}", escape(name)));
        let mut target = format!(
            "{}{}/{}?{parameters}",
            self.base_path(),
            namespace.unwrap_or_default(),
            self.resource.resource().plural
        );
        if let Some(name) = &self.scope.name {
            let name = name
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            target += &format!("&fieldSelector=metadata.name%3D{}", escape(&name));
        }
        target
    }

    /// The resource's version now, from a list of one, so that memory does not follow the cluster.
    pub(super) async fn current_version(&self) -> Result<Version, CallError> {
        let list = self
            .registry
            .client
            .fetch(&self.target("limit=1"), METADATA_LIST)
            .await?;
        let mut version = None;
        let reader = ListReader::new(Encoding::Json, Origin::new(&self.flavor.version, ""));
        let read = reader.and_then(|mut reader| {
            reader.feed(&list, &mut |listed| {
                if let Listed::End(end) = listed {
                    version = end.version;
                }
            })
        });
        read.ok().and(version).ok_or(CallError::Unwatchable)
    }

    /// Whole objects are asked for only where a busy status makes them useful.
    pub(super) async fn open(
        &self,
        version: Version,
        has_status: bool,
    ) -> Result<Stream, CallError> {
        let client = &self.registry.client;
        let seconds = fastrand::u64(if client.upstream.speaks_http1() {
            SECONDS_ON_HTTP1
        } else {
            SECONDS
        });
        let target = self.target(&format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}"
        ));
        let accept = match self.flavor.encoding {
            _ if !has_status => METADATA,
            Encoding::Protobuf => PROTOBUF_OR_JSON,
            _ => JSON,
        };
        let opened = Instant::now();
        let reply = client.open(&target, accept, None).await?;
        let framing = Framing::of(reply.headers()).filter(|framing| !framing.gzip);
        let encoding = framing.ok_or(CallError::Unwatchable)?.encoding;
        Ok(Stream {
            body: reply.into_body(),
            encoding,
            frames: Frames::new(encoding),
            origin: Origin::new(&self.flavor.version, ""),
            has_status,
            version,
            opened,
            timeout: Duration::from_secs(seconds),
        })
    }

    pub(super) fn coverage(&self, has_status: bool, encoding: Encoding) -> Coverage {
        let form =
            has_status.then(|| Origin::new(&self.flavor.version, "").form(encoding, Shape::Full));
        Coverage {
            resource: self.resource.clone(),
            scope: self.scope.clone(),
            form,
        }
    }
}

impl Stream {
    pub fn link(&self) -> Option<Arc<Link>> {
        self.body.link().cloned()
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// Feeds events to the ledger until the stream ends. It can be dropped and called again.
    pub async fn follow(&mut self, watch: &Watch) -> Ending {
        let due = self.opened + self.timeout;
        let overdue = due + watch.registry.settings.link_timeout;
        loop {
            match tokio::time::timeout_at(overdue, self.body.frame()).await {
                Ok(Some(Ok(frame))) => {
                    if let Err(cause) = self.take_in(&frame.into_data().unwrap_or_default(), watch)
                    {
                        return Ending::Broken(cause);
                    }
                }
                Ok(None) if Instant::now() + Duration::from_secs(5) >= due => {
                    return Ending::Planned;
                }
                Ok(Some(Err(BodyError::Silent))) | Err(_) => {
                    return Ending::Broken("its connection went silent");
                }
                Ok(None | Some(Err(_))) => return Ending::Early,
            }
        }
    }

    fn take_in(&mut self, chunk: &[u8], watch: &Watch) -> Result<(), &'static str> {
        let mut cause = "it sent an unreadable event";
        let mut ledger = watch.registry.ledger.lock();
        let fed = self.frames.feed(chunk, |frame| {
            let event = Event::read(frame, self.encoding)?;
            if event.kind == EventKind::Error {
                cause = "the apiserver ended it with an error, such as 410 Gone";
                return Err(Unreadable);
            }
            let version = event.version()?;
            for object in event.shown(&self.origin)?.objects() {
                ledger.saw_event(&watch.resource, event.kind, object, Some(watch.id));
            }
            self.version = self.version.max(version);
            ledger.watch_progressed(watch.id, version);
            Ok(())
        });
        fed.map_err(|Unreadable| cause)
    }
}
