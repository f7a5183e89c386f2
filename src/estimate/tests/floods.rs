//! Floods in a log without bodies.

use std::time::{Duration, UNIX_EPOCH};

use super::*;

/// `count` events, 20 ms apart.
fn burst(count: u64, event: impl Fn(u64) -> Value) -> Vec<Value> {
    let timed = |number: u64| {
        let since_1970 = Duration::from_millis(START * 1000 + number * 20);
        let time = humantime::format_rfc3339_micros(UNIX_EPOCH + since_1970).to_string();
        let fields = json!({"auditID": number.to_string(), "requestReceivedTimestamp": time, "stageTimestamp": time});
        with(event(number), fields)
    };
    (0..count).map(timed).collect()
}

fn text(events: &[Value]) -> String {
    super::text(events, Layout::Detail)
}

/// Adds enough time for a verdict.
fn in_long_log(events: Vec<Value>) -> Vec<Value> {
    [
        events,
        hundred(|second| by("other", event(second, "get", "/api"))),
    ]
    .concat()
}

#[test]
fn a_loop_comes_before_the_accounts_and_is_worth_a_sidecar() {
    let events = burst(1000, |_| event(0, "patch", OBJECT));
    let text = super::text(&events, Layout::Summary);
    let flood = text
        .find(&format!("Hot loop by ops:mine\n  patch {OBJECT}\n"))
        .unwrap();
    assert!(flood < text.find("ACCOUNT").unwrap());
    assert!(
        text.contains("--calm would save up to 97% of them"),
        "{text}"
    );
    assert_eq!(mine(&events)["verdict"], "unknown");
    let events = in_long_log(events);
    assert_eq!(mine(&events)["verdict"], "worth");
    let text = super::text(&events, Layout::Summary);
    assert!(
        text.replace('\n', " ").contains("That is before --calm"),
        "{text}"
    );
    assert!(
        text.contains("the largest for 19s in every 16m 30s"),
        "{text}"
    );
}

#[test]
fn the_summary_has_one_entry_for_an_operator_that_loops_on_several_resources() {
    let paths = [
        "/api/v1/namespaces/a/services/b",
        &format!("{OBJECT}/status"),
    ];
    let events = burst(2000, |number| event(0, "patch", paths[number as usize % 2]));
    let summary = super::text(&events, Layout::Summary);
    assert_eq!(summary.matches("Hot loop").count(), 1, "{summary}");
    assert!(summary.contains("2 kinds of request") && summary.contains(paths[1]));
    assert_eq!(text(&events).matches("Hot loop").count(), 2);
}

#[test]
fn a_fight_names_both_accounts() {
    let events = burst(2000, |number| match number % 2 {
        0 => event(0, "patch", OBJECT),
        _ => by("rival", event(0, "patch", OBJECT)),
    });
    assert!(text(&events).contains("Fight by ops:mine with rival\n"));
}

#[test]
fn a_storm_has_its_status_and_a_firm_saving() {
    let events = burst(1000, |_| refused(422, "Invalid", event(0, "patch", OBJECT)));
    let text = text(&in_long_log(events));
    for words in [
        "failing with 422",
        "--calm would save 9",
        "1000 of 422",
        "--set calm=true",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_storm_that_began_slowly_is_not_promised_more_than_the_proxys_slowdown() {
    let tries = burst(3000, |_| refused(422, "Invalid", event(0, "patch", OBJECT)));
    // The first tries are 80 ms apart.
    let (first, rest) = tries.split_at(48);
    let events = Vec::from_iter(first.iter().step_by(4).chain(rest).cloned());
    let flood = json_of(&events, &options())["floods"][0].take();
    let [saved, all] = ["calm_saves_low", "requests"].map(|it| flood[it].as_f64().unwrap());
    assert!((0.94..=0.95).contains(&(saved / all)), "{flood}");
}

#[test]
fn creates_are_counted_by_resource_and_pile_up_unless_they_are_deleted() {
    let create = || refused(201, "", event(0, "create", COLLECTION));
    let text_of_creates = text(&burst(2000, |_| create()));
    for words in [
        "Pile-up by",
        "2000 of deployments.apps",
        "--calm would not slow it",
    ] {
        assert!(text_of_creates.contains(words), "{text_of_creates}");
    }
    let in_turn = burst(4000, |number| match number % 2 {
        0 => create(),
        _ => event(0, "delete", OBJECT),
    });
    assert!(!text(&in_turn).contains("Pile-up"));
}

#[test]
fn patches_on_a_timer_are_no_flood() {
    let patches = (0..600).map(|second| event(second, "patch", OBJECT));
    assert!(!text(&Vec::from_iter(patches)).contains("Hot loop"));
}
