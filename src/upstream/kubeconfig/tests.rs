use std::{error::Error, fs, path::Path};

use serde_json::json;

use super::{KubeconfigError, MergedKubeconfig, SelectedContext, UserEntry};

const FRAME: &str = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n";

fn parse(text: &str) -> Result<MergedKubeconfig, KubeconfigError> {
    MergedKubeconfig::parse(text, Path::new("/dir/config"))
}

fn select(text: &str) -> SelectedContext {
    parse(text).unwrap().select(None).unwrap()
}

fn user(fields: &str) -> UserEntry {
    let text = format!("users:\n- name: a\n  user: {fields}\n");
    parse(&text).unwrap().user("a").unwrap()
}

#[test]
fn an_unquoted_number_or_boolean_keeps_its_spelling() {
    for spelling in [
        "010",
        "1.10",
        "no",
        "True",
        "0x1F",
        "+5",
        "-0",
        "1_000",
        "12e3456",
        ".inf",
        "123456789012345678901234567890",
    ] {
        let context = select(&format!(
            "# Größe\n---\ncurrent-context: {spelling}\n\
             contexts:\n- name: {spelling}\n  context:\n    cluster: {spelling}  # why\n    user: a\n    namespace: &it {spelling}\n\
             clusters: [{{name: {spelling}}}]\n\
             users: [{{name: a, user: {{token: *it, exec: {{args: [{spelling}, b]}}}}}}]\n"
        ));
        assert_eq!(context.namespace, spelling);
        assert_eq!(context.user.secrets.token.unwrap(), spelling);
        let args = context.user.config.exec.unwrap().args.unwrap();
        assert_eq!(args, [spelling, "b"]);
    }
}

#[test]
fn a_merge_key_and_a_repeated_key_are_followed() {
    let text = "\u{feff}base: &base {token: 010, username: a}\n\
                users: [{name: x, name: a, user: {<<: *base, username: b, password: 1, password: 2, exec: {command: a, command: null}}}]";
    let user = parse(text).unwrap().user("a").unwrap();
    assert_eq!(user.secrets.token.unwrap(), "010");
    assert_eq!(user.config.username.unwrap(), "b");
    assert_eq!(user.secrets.password.unwrap(), "2");
    assert_eq!(user.config.exec.unwrap().command, None);
}

#[test]
fn null_and_empty_fields_are_unset() {
    let user = user(
        "{token: '', tokenFile: null, as-groups: [null, b], as-user-extra: {a: null, 010: [c]}, \
          auth-provider: {config: {a: null, b: ''}}, \
          exec: {args: [null, ''], provideClusterInfo: null, interactiveMode: Sometimes, \
                 env: [{name: A, value: null, valueFrom: {}}, null]}}",
    );
    let expected = json!({
        "as-groups": ["", "b"],
        "as-user-extra": {"010": ["c"]},
        "auth-provider": {"name": "", "config": {}},
        "exec": {"args": ["", ""], "env": [{"name": "A"}], "provideClusterInfo": false},
    });
    assert_eq!(json!(user.config), expected);
}

#[test]
fn booleans_and_extensions_keep_their_types() {
    let cluster = "{insecure-skip-tls-verify: yes, disable-compression: 'false', \
                   extensions: [{name: a}, {extension: 1}, {name: b, extension: {n: 1, s: '', z: null}}]}";
    let context = select(&format!(
        "{FRAME}clusters: [{{name: a, cluster: {cluster}}}]"
    ));
    let expected = json!({
        "insecure-skip-tls-verify": true,
        "disable-compression": false,
        "extensions": [
            {"name": "a", "extension": null},
            {"name": "b", "extension": {"n": 1, "s": "", "z": null}},
        ],
    });
    assert_eq!(json!(context.cluster.config), expected);
}

#[test]
fn what_the_proxy_does_not_use_cannot_spoil_a_file() {
    let context = select(&format!(
        "kind: Config\napiVersion: v1\npreferences: 1\nextensions: 1\n{FRAME}---\n---\n\
         kind: Other\napiVersion: v2\ncontexts: [{{}}, {{name: b, context: {{extensions: 1, user: a}}}}]\n\
         clusters: [{{name: null}}, {{name: a, cluster: {{server: here, more: {{~: 1, [2]: 3}}}}}}]\n"
    ));
    assert_eq!(context.cluster.config.server.unwrap(), "here");
    assert_eq!(context.namespace, "default");
}

#[test]
fn the_first_file_to_name_an_entry_wins_and_its_paths_start_there() {
    let mut merged =
        parse("current-context: ''\nusers: [{name: a, user: {tokenFile: first}}]").unwrap();
    let second =
        format!("{FRAME}clusters: [{{name: a}}]\nusers: [{{name: a, user: {{token: second}}}}]");
    merged
        .add_text(&second, Path::new("/other/config"))
        .unwrap();
    let context = merged.select(None).unwrap();
    assert_eq!(context.user.token_file().unwrap(), Path::new("/dir/first"));
    assert_eq!(context.user.secrets.token, None);
    assert_eq!(context.cluster.resolve("ca"), Path::new("/other/ca"));
}

#[test]
fn a_fault_is_located_and_its_value_is_not_quoted() {
    for (text, expected) in [
        ("SECRET", "line 1 column 1: expected mapping"),
        ("users: SECRET", "line 1 column 8: expected sequence"),
        (
            "users: [{user: SECRET}]",
            "line 1 column 16: expected mapping",
        ),
        ("users: [{user: {token: \"SECRET}}]", "unclosed quote"),
        (
            "users:\n- user: {token: [SECRET]}",
            "line 2 column 17: in the field \"token\", expected a string",
        ),
        (
            "users: [{user: {exec: {args: 'a, expected SECRET'}}}]",
            "in the field \"exec\", expected a sequence",
        ),
        (
            "clusters: [{cluster: {insecure-skip-tls-verify: SECRET}}]",
            "in the field \"insecure-skip-tls-verify\", expected a boolean",
        ),
    ] {
        let error = parse(text).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{error} {error:?}").contains("SECRET"), "{error}");
        assert!(error.source().is_none());
    }
}

#[test]
fn a_file_is_decoded_by_its_byte_order_mark_or_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        MergedKubeconfig::read(file.path())
    };
    let text = "\u{feff}users: [{name: é, user: {token: 010}}]";
    let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), &little, &big] {
        let user = read(bytes).unwrap().user("é").unwrap();
        assert_eq!(user.secrets.token.unwrap(), "010");
    }
    // A shell that appends a line break to UTF-16 adds only one byte.
    assert!(read(&[&little[..], b"\n"].concat()).is_ok());
    assert!(matches!(read(b"a: \xe9"), Err(KubeconfigError::Encoding)));
}
