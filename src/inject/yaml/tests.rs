use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::seeded::seeded;

fn read(text: &str) -> Value {
    match YamlDocument::parse(text) {
        Ok(document) => document.unwrap().value(),
        Err(error) => panic!("{error} in:\n{text}"),
    }
}

fn edit(text: &str, wanted: &Value) -> String {
    match YamlDocument::parse(text)
        .ok()
        .flatten()
        .unwrap()
        .rewrite(wanted)
    {
        Some(Rewritten::InPlace(edited)) => edited,
        _ => panic!("no edit in place gives {wanted} from:\n{text}"),
    }
}

#[test]
fn edits_touch_nothing_else_and_can_be_undone() {
    for (before, after) in [
        ("a: 1 # one\n\n# end\n", "a: 1 # one\nb: x\n\n# end\n"),
        ("a: 'q'  # c", "a: 'q'  # c\nb: x"),
        ("a:\n  - é: 1\r\n", "a:\n  - é: 1\n    b: x\r\n"),
        ("a:\n# about p\n- p\n", "a:\n- o\n# about p\n- p\n- q\n"),
        (
            "a:\n  -\n    name: p\n",
            "a:\n  - name: o\n  -\n    name: p\n",
        ),
        ("a: [] # none\nb: 1\n", "a: # none\n  - x\nb: 1\n"),
        ("a:\n  # none\nb:\n", "a:\n  k: v\n  # none\nb:\n  - x\n"),
        ("a: |\n  text\n\n# c\n", "a: |\n  text\nb: x\n\n# c\n"),
        ("a: |+\n  text\n\n\n", "a: |+\n  text\n\n\nb: x\n"),
        ("a: >-\n  two\n  lines\n", "a: >-\n  two\n  lines\nb: x\n"),
        ("a: two\n  lines\n", "a: two\n  lines\nb: x\n"),
        ("a:\n", "a:\nb: x\n"),
        ("a: [p, q, ] # c\n", "a: [\"o\", p, q, \"r\", ] # c\n"),
        ("a: &l\n  - !!str 1\n", "a: &l\n  - !!str 1\n  - x\n"),
        ("{\"a\":{}}", "{\"a\":{\"k\": 1}, \"b\": [2]}"),
        (
            "{\n\t\"a\": 1\n}\n",
            "{\n\t\"a\": 1,\n\t\"b\": [\n\t  2\n\t]\n}\n",
        ),
    ] {
        assert_eq!(edit(before, &read(after)), after);
        assert_eq!(edit(after, &read(before)), before);
    }
}

#[test]
fn the_entry_after_a_dash_can_go() {
    assert_eq!(
        edit(
            "a:\n- env: [1]\n  name: x\n",
            &json!({"a": [{"name": "x"}]})
        ),
        "a:\n- name: x\n"
    );
}

#[test]
fn a_change_never_leaks_through_an_anchor() {
    let text = "a: &x\n  - no\n  - 010\nb: *x # same\nc: &y k\nd: *y\n";
    let changed = |key: &str| {
        let mut wanted = read(text);
        wanted[key].as_array_mut().unwrap().push(json!("z"));
        edit(text, &wanted)
    };
    assert_eq!(
        changed("a"),
        "a: &x\n  - no\n  - 010\n  - z\nb: # same\n  - no\n  - 010\nc: &y k\nd: *y\n"
    );
    assert_eq!(
        changed("b"),
        "a: &x\n  - no\n  - 010\nb: # same\n  - no\n  - 010\n  - z\nc: &y k\nd: *y\n"
    );
}

#[test]
fn a_merged_entry_is_overridden_and_its_source_stays() {
    let text = "a: &x {env: [1]}\nb:\n  <<: *x\n";
    let wanted = json!({"a": {"env": [1]}, "b": {"env": [1, 2]}});
    assert_eq!(
        edit(text, &wanted),
        format!("{text}  env:\n    - 1\n    - 2\n")
    );
}

#[test]
fn text_that_cannot_be_edited_is_written_afresh() {
    // A line after this scalar would add a line break to its value.
    let document = YamlDocument::parse("a: 010\nb: |\n  text")
        .ok()
        .flatten()
        .unwrap();
    let rewritten = document.rewrite(&json!({"a": 8, "b": "text", "c": "no"}));
    assert!(
        matches!(rewritten, Some(Rewritten::Reformatted(text)) if text == "a: 010\nb: text\nc: \"no\"\n")
    );
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    assert_eq!(
        read(
            "[no, 'no', On, 010, \"010\", 0x1F, 1_000, -3, 1.5, ~, !!str 1, 1.2.3, 10m, -x, .inf, 0]"
        ),
        json!([
            false, "no", true, 8, "010", 31, 1000, -3, 1.5, null, "1", "1.2.3", "10m", "-x",
            ".inf", 0
        ])
    );
    assert_eq!(read(r#"{"a":"\ud83d\ude00\/"}"#), json!({"a": "😀/"}));
}

#[test]
fn aliases_cannot_grow_without_bound() {
    let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{}, ", n - 1).repeat(9));
    let text = "k0: &k0 x\n".to_owned() + &(1..30).map(level).collect::<String>();
    assert!(
        YamlDocument::parse(&text)
            .err()
            .unwrap()
            .to_string()
            .contains("16 MiB")
    );
}

fn values() -> impl Strategy<Value = Value> {
    let text = prop_oneof![
        "[a-c]",
        "no|010|1e3|~|-|--|a: b|#|<<",
        "\\PC{0,4}",
        "(?s).{0,3}"
    ];
    let leaf = prop_oneof![
        Just(Value::Null),
        (0..3).prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(3, 20, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[a-c]|name", inner), 0..3).prop_map(Value::from_iter),
        ]
    });
    prop::collection::vec(("[a-c]", value), 1..3).prop_map(Value::from_iter)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_value_becomes_any_other(old in values(), new in values(), as_json: bool) {
        let output = OutputValue::new(&old, None);
        let text = if as_json { output.flow_lines() } else { output.block_lines() }.join("\n");
        let document = YamlDocument::parse(&text).ok().flatten().unwrap();
        prop_assert_eq!(document.value(), old);
        let (Rewritten::InPlace(text) | Rewritten::Reformatted(text)) = document.rewrite(&new).unwrap();
        let by_another_reader: Value = if as_json {
            serde_json::from_str(&text).unwrap()
        } else {
            serde_saphyr::from_str(&text).unwrap()
        };
        prop_assert_eq!(by_another_reader, new);
    }

    #[test]
    fn no_text_causes_a_panic(text in "([ab]: ?|- |\n| +|[\\[\\]{},?é'\"#]|&x |\\*x|<<: |\\|\\+?\n|!!str |\r){0,14}", new in values()) {
        if let Ok(Some(document)) = YamlDocument::parse(&text) {
            prop_assert!(document.rewrite(&new).is_some());
        }
    }
}
