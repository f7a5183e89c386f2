//! Protobuf objects, statuses and request bodies: no input makes a reader panic.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
mod facts;

use api::{
    body::Target,
    media::{Encoding::Protobuf, Media},
    object::{Object, Origin, Shape, Shown},
    protobuf::Envelope,
    status::Status,
};

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let origin = Origin::new("v1", "");
    let sealed = Envelope {
        api_version: "v1",
        kind: "Status",
        message,
    }
    .seal();
    for bytes in [message, &sealed] {
        let _ = Status::read(bytes, Protobuf);
        let _ = Target::read(bytes, Media::Document(Protobuf));
        if let Ok(Shown::Object(object)) = Shown::read(bytes, Protobuf, &origin) {
            facts::read_all(&object);
        }
    }
    // A list's item and a reply must show the same state.
    let item = Object::item(message, Protobuf, Shape::Full, &origin).map(|item| item.digests());
    assert_eq!(
        item,
        Shown::read(&sealed, Protobuf, &origin).map(|shown| shown.objects()[0].digests())
    );
});
