mod body;
mod properties;
mod rules;

use std::time::{Duration, Instant};

use super::{
    coalescer::Coalescer,
    queue::{LIMITS, Queue, QueueLimits},
};
use crate::api::{
    event::EventDecoder,
    media::Encoding,
    object::ExpectedForm,
    protobuf::{Envelope, field, put},
};

/// In milliseconds, like every time here.
const WINDOW: u64 = 100;

/// `object` is `NAMESPACE/NAME`.
fn frame(encoding: Encoding, kind: &str, object: &str, version: u64) -> Vec<u8> {
    let (namespace, name) = object.split_once('/').unwrap_or(("", object));
    if encoding == Encoding::Json {
        let metadata = serde_json::json!({
            "name": name, "namespace": namespace, "resourceVersion": version.to_string(),
        });
        let object = serde_json::json!({"kind": "Pod", "apiVersion": "v1", "metadata": metadata});
        return format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n").into();
    }
    let [mut metadata, mut pod, mut raw, mut event] = [const { Vec::new() }; 4];
    put(&mut metadata, field::NAME, name.as_bytes());
    put(&mut metadata, field::NAMESPACE, namespace.as_bytes());
    put(
        &mut metadata,
        field::RESOURCE_VERSION,
        version.to_string().as_bytes(),
    );
    put(&mut pod, field::METADATA, &metadata);
    put(
        &mut raw,
        1,
        &Envelope {
            api_version: "v1",
            kind: "Pod",
            message: &pod,
        }
        .seal(),
    );
    put(&mut event, 1, kind.as_bytes());
    put(&mut event, 2, &raw);
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

fn versions(encoding: Encoding, stream: &[u8]) -> Vec<u64> {
    let (mut frames, mut versions) = (
        EventDecoder::new(encoding, ExpectedForm::new("v1", "")),
        Vec::new(),
    );
    let read = frames.feed(stream, |frame| {
        versions.push(frame.event()?.version()?.to_string().parse().unwrap());
        Ok(())
    });
    assert!(read.is_ok() && frames.partial().is_empty());
    versions
}

fn coalescer(encoding: Encoding, limits: QueueLimits) -> Coalescer {
    Coalescer::new(encoding, Queue::new(Duration::from_millis(WINDOW), limits))
}

/// An event's time, type and object. Its version is its place in the script, from 1.
type Step<'a> = (u64, &'a str, &'a str);

/// Plays a script to its end with a punctual timer. Gives each version that came out, and when.
fn play(
    encoding: Encoding,
    limits: QueueLimits,
    piece: usize,
    script: &[Step<'_>],
) -> Vec<(u64, u64)> {
    let (mut coalescer, start) = (coalescer(encoding, limits), Instant::now());
    let mut delivered = Vec::new();
    let mut note = |out: Vec<u8>, now: Instant| {
        let at = (now - start).as_millis() as u64;
        delivered.extend(
            versions(encoding, &out)
                .into_iter()
                .map(|version| (version, at)),
        );
    };
    let steps = script.iter().map(Some).chain([None]);
    for (step, version) in steps.zip(1..) {
        let now = start + Duration::from_millis(step.map_or(1 << 30, |step| step.0));
        if let Some(deadline) = coalescer
            .queue
            .deadline()
            .filter(|deadline| *deadline <= now)
        {
            let mut out = Vec::new();
            coalescer.queue.advance(deadline, &mut out);
            note(out, deadline);
        }
        if let Some((_, kind, object)) = step {
            let mut out = Vec::new();
            for piece in frame(encoding, kind, object, version).chunks(piece) {
                coalescer.feed(piece, now, &mut out);
            }
            note(out, now);
        }
    }
    assert_eq!(
        coalescer.queue.take_replaced() as usize,
        script.len() - delivered.len()
    );
    delivered
}

fn played(script: &[Step<'_>]) -> Vec<(u64, u64)> {
    let in_json = play(Encoding::Json, LIMITS, usize::MAX, script);
    assert_eq!(play(Encoding::Protobuf, LIMITS, 3, script), in_json);
    in_json
}
