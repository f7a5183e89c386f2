use proptest::prelude::*;
use serde_json::json;

use super::any_json;
use crate::api::json::{Scanner, canonical, compact, indent, value};

proptest! {
    #![proptest_config(crate::seeded::seeded(128))]

    #[test]
    fn a_value_ends_where_serde_ended_it(tree in any_json(), piece in 1..200usize) {
        let text = json!([tree]).to_string();
        let padded = format!("{text}]\"}}");
        prop_assert_eq!(value(padded.as_bytes()), Ok(text.as_bytes()));
        let mut scanner = Scanner::default();
        let end = padded.as_bytes().chunks(piece).enumerate().find_map(|(n, chunk)| Some(n * piece + scanner.feed(chunk)?));
        prop_assert_eq!(end, Some(text.len()));
    }

    #[test]
    fn the_canonical_form_is_the_sorted_compact_one(tree in any_json()) {
        let mut sorted = tree.clone();
        sorted.sort_all_objects();
        prop_assert_eq!(canonical(format!("{tree:#}\n").as_bytes()), Ok(sorted.to_string().into_bytes()));
    }

    #[test]
    fn the_layouts_convert_into_each_other(tree in any_json()) {
        let short = tree.to_string().into_bytes();
        let long = format!("{tree:#}").into_bytes();
        prop_assert_eq!(&compact(&long), &short);
        prop_assert_eq!(indent(&short), long);
    }
}

#[test]
fn bodies_that_may_mean_different_things_stay_different() {
    for (one, other) in [
        (r#"{"a":1}"#, r#"{"a":1.0}"#),
        ("[9007199254740992]", "[9007199254740993]"),
        ("[1,2]", "[2,1]"),
        (r#"{"b":0,"a":1,"a":2}"#, r#"{"b":0,"a":2,"a":1}"#),
        (r#"{"a":1,"\u0061":2}"#, r#"{"\u0061":2,"a":1}"#),
    ] {
        assert_ne!(
            canonical(one.as_bytes()).unwrap(),
            canonical(other.as_bytes()).unwrap()
        );
    }
}

#[test]
fn malformed_or_deep_json_has_no_canonical_form() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for text in [
        "",
        "{",
        r#"{"a":1,}"#,
        "[,1]",
        "[1 2]",
        "{a:1}",
        r#"{"a"}"#,
        "{}{}",
        "[1}",
        &deep,
    ] {
        assert!(canonical(text.as_bytes()).is_err(), "{text:.20}");
    }
}
