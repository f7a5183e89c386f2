use std::collections::BTreeMap;

use proptest::{prelude::*, sample::select};

use super::*;

fn scripts() -> impl Strategy<Value = Vec<Step<'static>>> {
    let kind = prop_oneof![
        12 => Just("MODIFIED"),
        2 => Just("BOOKMARK"),
        1 => select(&["ADDED", "DELETED", "ERROR"][..]),
    ];
    let pause = prop_oneof![9 => 0..15u64, 1 => 0..2 * WINDOW];
    let step = (pause, kind, select(&["x/a", "y/a", "x/b", "c"][..]));
    prop::collection::vec(step, 0..60).prop_map(|mut script| {
        (1..script.len()).for_each(|at| script[at].0 += script[at - 1].0);
        script
    })
}

fn limits() -> impl Strategy<Value = QueueLimits> {
    let tight = (0..1000usize, 0..4usize);
    prop_oneof![
        Just(LIMITS),
        tight.prop_map(|(delayed_bytes, windows)| QueueLimits {
            delayed_bytes,
            windows
        }),
    ]
}

/// A client's cache after these versions: the version of each object that exists.
fn cache<'a>(script: &[Step<'a>], versions: impl Iterator<Item = u64>) -> BTreeMap<&'a str, u64> {
    let mut cache = BTreeMap::new();
    for version in versions {
        match script[version as usize - 1] {
            (_, "ADDED" | "MODIFIED", object) => cache.insert(object, version),
            (_, "DELETED", object) => cache.remove(object),
            _ => None,
        };
    }
    cache
}

proptest! {
    #![proptest_config(crate::seeded::seeded(256))]

    #[test]
    fn a_client_that_resumes_after_a_cut_loses_nothing(
        script in scripts(),
        limits in limits(),
        encoding in select(&[Encoding::Json, Encoding::Protobuf][..]),
        piece in 1..200usize,
    ) {
        let delivered = play(encoding, limits, piece, &script);
        let delivered: Vec<_> = delivered.into_iter().map(|(version, _)| version).collect();
        prop_assert!(delivered.is_sorted_by(|earlier, later| earlier < later));
        let last = script.len() as u64;
        let expected = cache(&script, 1..=last);
        for cut in 0..=delivered.len() {
            let received = &delivered[..cut];
            let resumed = received.last().unwrap_or(&0) + 1..=last;
            prop_assert_eq!(&cache(&script, received.iter().copied().chain(resumed)), &expected);
        }
    }

    #[test]
    fn each_event_or_a_later_state_of_its_object_arrives_in_time(
        script in scripts(),
        limits in limits(),
    ) {
        let delivered = play(Encoding::Json, limits, usize::MAX, &script);
        for (&(sent, kind, object), version) in script.iter().zip(1..) {
            let stands_for_it = |candidate: u64| {
                let (_, other_kind, other) = script[candidate as usize - 1];
                let replaces = candidate > version && (other_kind, other) == (kind, object);
                candidate == version || kind == "MODIFIED" && replaces
            };
            let arrival = delivered.iter().find(|(candidate, _)| stands_for_it(*candidate));
            let patience = if matches!(kind, "MODIFIED" | "BOOKMARK") { WINDOW } else { 0 };
            prop_assert!(arrival.is_some_and(|(_, at)| *at <= sent + patience), "{version}");
        }
    }
}
