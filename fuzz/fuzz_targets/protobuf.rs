//! Protobuf objects, statuses and request bodies: no input makes a reader panic.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
mod facts;

use api::{
    body::WriteTarget,
    media::{Encoding::Protobuf, ContentType},
    object::{Object, ExpectedForm, Shape, ReplyObjects},
    protobuf::Envelope,
    status::Status,
};

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let expected_form = ExpectedForm::new("v1", "");
    let sealed = Envelope {
        api_version: "v1",
        kind: "Status",
        message,
    }
    .seal();
    for bytes in [message, &sealed] {
        let _ = Status::read(bytes, Protobuf);
        let _ = WriteTarget::read(bytes, ContentType::Document(Protobuf));
        if let Ok(ReplyObjects::Object(object)) = ReplyObjects::read(bytes, Protobuf, &expected_form) {
            facts::read_all(&object);
        }
    }
    // A list's item and a reply must show the same state.
    let item = Object::item(message, Protobuf, Shape::Full, &expected_form).map(|item| item.digests());
    assert_eq!(
        item,
        ReplyObjects::read(&sealed, Protobuf, &expected_form).map(|shown| shown.objects()[0].digests())
    );
});
