//! How wide the own watches are, and when one is stopped for its cost.

use super::*;

fn fresh(node_agent: bool) -> Rig {
    let settings = Settings {
        node_agent,
        ..Settings::for_tests()
    };
    let mut rig = Rig::new(BUILT_IN, settings);
    rig.is_telling = false;
    rig
}

/// How many watches it has asked for by name, and how many others.
fn watches(rig: &Rig) -> [usize; 2] {
    let watches = rig.asked.iter().filter(|it| it.contains("watch=true"));
    let by_name = watches.filter(|it| it.contains("metadata.name")).count();
    [by_name, rig.count_asked("watch=true") - by_name]
}

/// Applies each of the objects, pass after pass. Returns the reasons of the last pass.
fn passes(rig: &mut Rig, names: &[usize], count: usize) -> Vec<Option<Reason>> {
    let mut reasons = Vec::new();
    for _ in 0..count {
        reasons = names.iter().map(|name| rig.send(apply(*name))).collect();
        rig.pass_with(SECOND, Rig::settle);
    }
    reasons
}

fn churn(rig: &mut Rig, name: usize, events: usize) {
    for value in 0..events {
        rig.interfere(name, Op::Apply(1 + (value % 2) as u8));
        rig.settle();
    }
    rig.pass_with(SECOND, Rig::settle);
}

#[test]
fn three_objects_are_watched_by_name_and_four_share_a_watch() {
    for (names, expected) in [(&[0, 2, 3][..], [3, 0]), (&[0, 1, 4, 5], [0, 1])] {
        let mut rig = fresh(false);
        assert_eq!(passes(&mut rig, names, 5), vec![LOCAL; names.len()]);
        assert_eq!(watches(&rig), expected);
    }
}

#[test]
fn a_node_agent_watches_sixteen_names_at_most_and_nothing_wider() {
    let mut rig = fresh(true);
    let reasons = passes(&mut rig, &Vec::from_iter(10..30), 12);
    assert_eq!(watches(&rig), [16, 0]);
    let count = |reason| reasons.iter().filter(|it| **it == reason).count();
    assert_eq!([count(LOCAL), count(Some(Reason::WatchCostly))], [16, 4]);
}

#[test]
fn a_watch_of_busy_neighbours_gives_way_to_names() {
    let (mut rig, names) = (fresh(false), [0, 1, 4, 5]);
    passes(&mut rig, &names, 5);
    churn(&mut rig, 9, 400);
    assert_eq!(rig.open_streams(), 1);
    churn(&mut rig, 9, 200);
    assert_eq!(rig.open_streams(), 0);
    assert_eq!(passes(&mut rig, &names, 6), [LOCAL; 4]);
    assert_eq!(watches(&rig), [4, 1]);
}

#[test]
fn a_watch_that_has_saved_more_than_it_brings_goes_on() {
    let (mut rig, names) = (fresh(false), [0, 1, 4, 5]);
    passes(&mut rig, &names, 100);
    churn(&mut rig, 9, 600);
    assert_eq!((rig.open_streams(), watches(&rig)), (1, [0, 1]));
}

#[test]
fn a_busy_object_of_the_operators_own_goes_unwatched_for_an_hour() {
    let mut rig = fresh(false);
    passes(&mut rig, &[0], 5);
    churn(&mut rig, 0, 600);
    assert_eq!(passes(&mut rig, &[0], 5), [Some(Reason::WatchCostly)]);
    rig.pass_with(Duration::from_hours(1), Rig::settle);
    assert_eq!(passes(&mut rig, &[0], 6), [LOCAL]);
}

#[test]
fn a_watch_of_many_objects_gets_the_time_to_earn_its_events() {
    let (mut rig, names) = (fresh(false), Vec::from_iter(10..310));
    passes(&mut rig, &names, 3);
    churn(&mut rig, 9, 900);
    assert_eq!((rig.open_streams(), watches(&rig)), (1, [0, 1]));
}
