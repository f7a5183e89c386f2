use super::{multiset::MAX_VALUES, *};
use crate::api::protobuf;

fn kept_in_json(media: ContentType, body: &str, reply: &str) -> bool {
    are_all_kept(body.as_bytes(), media, reply.as_bytes(), Encoding::Json).unwrap()
}

/// A Secret with the one entry `password`.
fn secret_in_protobuf(password: &str) -> Vec<u8> {
    let mut entry = Vec::new();
    protobuf::put(&mut entry, 1, b"password");
    protobuf::put(&mut entry, 2, password.as_bytes());
    let mut message = Vec::new();
    protobuf::put(&mut message, 2, &entry);
    let envelope = Envelope {
        api_version: "v1",
        kind: "Secret",
        message: &message,
    };
    envelope.seal()
}

#[test]
fn added_fields_another_order_and_another_spelling_replace_nothing() {
    let reply = r#"{"metadata":{"name":"a"},"spec":{"cpu":"100m","on":true,
            "env":[{"name":"added"},{"name":"b"},{"name":"a","port":80}]}}"#;
    for (media, body) in [
        (ContentType::Apply, "spec:\n  cpu: 0.1\n  off: false\n"),
        (
            ContentType::Apply,
            r#"{"spec":{"env":[{"name":"a"},{"name":"b"}]}}"#,
        ),
        (
            ContentType::Merge,
            r#"{"spec":{"on":true,"gone":null,"$patch":"x"}}"#,
        ),
        (
            ContentType::JsonPatch,
            r#"[{"op":"replace","path":"/spec/env/2/port","value":80}]"#,
        ),
    ] {
        assert!(kept_in_json(media, body, reply), "{body}");
    }
}

#[test]
fn a_value_that_the_reply_lacks_was_replaced() {
    let reply = r#"{"metadata":{"annotations":{"sent":"vault:db"}},
            "spec":{"password":"hunter2","replicas":3,"other":1,"tags":["a"]}}"#;
    for (media, body) in [
        (ContentType::Apply, "spec:\n  password: vault:db\n"),
        (ContentType::Merge, r#"{"spec":{"replicas":1}}"#),
        (ContentType::Merge, r#"{"spec":{"tags":["a","a"]}}"#),
        (
            ContentType::JsonPatch,
            r#"[{"op":"add","path":"/spec/password","value":"vault:db"}]"#,
        ),
    ] {
        assert!(!kept_in_json(media, body, reply), "{body}");
    }
}

#[test]
fn a_secret_is_compared_across_base64_and_encodings() {
    let spellings = |password: &str| {
        let data = BASE64_STANDARD.encode(password);
        [
            format!(r#"{{"data":{{"password":"{data}"}}}}"#),
            format!(r#"{{"stringData":{{"password":"{password}"}}}}"#),
        ]
    };
    for (stored, is_kept) in [("vault:db", true), ("hunter2", false)] {
        let in_protobuf = secret_in_protobuf(stored);
        let kept = |body: &[u8], media| {
            are_all_kept(body, media, &in_protobuf, Encoding::Protobuf).unwrap()
        };
        for body in spellings("vault:db") {
            let [in_json, _] = spellings(stored);
            assert_eq!(kept_in_json(ContentType::Apply, &body, &in_json), is_kept);
            assert_eq!(kept(body.as_bytes(), ContentType::Apply), is_kept);
        }
        let media = ContentType::Document(Encoding::Protobuf);
        assert_eq!(kept(&secret_in_protobuf("vault:db"), media), is_kept);
    }
}

#[test]
fn a_comparison_gives_up_on_too_many_values() {
    let secret = secret_in_protobuf(&"x".repeat(4 * MAX_VALUES));
    let media = ContentType::Document(Encoding::Protobuf);
    assert_eq!(
        are_all_kept(&secret, media, &secret, Encoding::Protobuf),
        Err(Unreadable)
    );
}

#[test]
fn naming_an_object_sets_no_value() {
    for (media, body, expected) in [
        (ContentType::Merge, "{}", false),
        (
            ContentType::Merge,
            r#"{"metadata":{"annotations":{}}}"#,
            false,
        ),
        (
            ContentType::Apply,
            "kind: Secret\nmetadata: {name: a}\n",
            false,
        ),
        (ContentType::JsonPatch, "[]", false),
        (
            ContentType::JsonPatch,
            r#"[{"op":"test","path":"/type","value":"Opaque"}]"#,
            false,
        ),
        (
            ContentType::Merge,
            r#"{"metadata":{"labels":{"name":"a"}}}"#,
            true,
        ),
    ] {
        assert_eq!(sets_any(body.as_bytes(), media), Ok(expected), "{body}");
    }
}
