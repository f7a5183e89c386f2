//! The JSON scanner and the canonical form, with serde_json as the reference.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;
mod facts;

use api::{
    json,
    media::Encoding,
    object::{ExpectedForm, ReplyObjects},
};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Ok(shown) = ReplyObjects::read(text, Encoding::Json, &ExpectedForm::new("v1", "")) {
        for object in shown.objects() {
            facts::read_all(object);
        }
    }
    // These must not panic even on invalid JSON.
    let canonical = json::canonical(text);
    let compact = json::compact(text);
    let parse = |text: &[u8]| serde_json::from_slice::<Value>(text).ok();
    if let Some(tree) = parse(text) {
        assert_eq!(json::value(text.trim_ascii_start()), Ok(text.trim_ascii()));
        assert_eq!(parse(&json::indent(&compact)).as_ref(), Some(&tree));
        assert_eq!(canonical.ok().and_then(|text| parse(&text)), Some(tree));
    }
});
