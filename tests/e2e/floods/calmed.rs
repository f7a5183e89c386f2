//! Operators that flood.

use testbed::Client;

use super::*;

/// `estimate` needs 600 writes of one flood in a minute, and a pass makes other requests too.
const ENOUGH_TO_NAME: f64 = 4000.0;

/// `--calm` spaces the tries of one object at most this many seconds apart.
const LONGEST_RETRY_GAP: f64 = 1.75;

/// The most requests a second that failing objects make at the longest gap, over `seconds`.
/// Each try is a create and an Event.
fn slowest_storm(widgets: usize, seconds: u64) -> f64 {
    let tries = seconds as f64 / LONGEST_RETRY_GAP + 1.0;
    2.0 * tries * widgets as f64 / seconds as f64
}

/// Changes other objects of both watched kinds, five times a second each, for ever.
async fn churn(run: &Run) {
    for value in 0.. {
        let name = format!("other-{}", value % 3);
        run.t
            .admin
            .send(&run.t.apply_config_map(&name, &value.to_string()))
            .await
            .ok();
        let widget = run
            .crd
            .object(&format!("passing-{value}"), json!({"spec": {"idle": true}}));
        let create = Call::post(&run.crd.collection(&run.t.namespace), &widget);
        run.t.admin.send(&create).await.ok();
        sleep(Duration::from_millis(190)).await;
    }
}

/// Changes the ConfigMap `w-0` back whenever it hears that the operator has set it.
async fn revert(admin: &Client, t: &Fixture) {
    let mut events = admin.watch(&t.collection("v1", "configmaps")).await;
    let patch = Call::merge_patch(
        &t.config_map_path("w-0"),
        &json!({"data": {"key": "theirs"}}),
    );
    let patch = patch.query("fieldManager=rival");
    admin.send(&patch).await;
    while let Some(event) = events.event().await {
        if event["object"]["data"]["key"] == "ours" {
            admin.send(&patch).await.ok();
        }
    }
}

/// Runs `measure` beside the churn, and beside a rival if the run has a ConfigMap to fight over.
async fn beside_others<T>(run: &Run, measure: impl Future<Output = T>) -> T {
    tokio::select! {
        result = measure => result,
        () = churn(run) => unreachable!(),
        () = revert(&run.t.admin, &run.t) => panic!("the rival's watch has ended"),
    }
}

/// Checks the fall of the rate, `within` that many seconds, and what `estimate` makes of the direct run.
async fn assert_calmed(
    shape: &str,
    widgets: usize,
    kind: &str,
    within: u64,
    least_fall: f64,
) -> Run {
    let spec = json!({"broken": true});
    let run = Run::start(shape, widgets, spec.clone(), DIRECT).await;
    let measure = async {
        let rate = run.rate(8 + widgets as u64 / 8).await;
        // `estimate` names no brief burst, so a slow machine has to flood for longer.
        let more = (ENOUGH_TO_NAME / rate - 8.0).clamp(0.0, 50.0);
        sleep(Duration::from_secs_f64(more)).await;
        rate
    };
    let direct = beside_others(&run, measure).await;
    run.operator.kill();
    let estimates = run.estimated_floods().await;

    let run = Run::start(shape, widgets, spec, CALM).await;
    let seconds = within.max(10);
    let measure = async {
        sleep(Duration::from_secs(within)).await;
        run.sample(seconds).await
    };
    let sample = beside_others(&run, measure).await;
    let calmed = sample.rate();
    let fall = 1.0 - calmed / direct;
    let conflicts = run.printed("conflict");
    println!(
        "{shape} on {widgets}: {direct:.0} a second directly, {calmed:.1} calmed: {fall:.3}, {conflicts} conflicts"
    );
    // The longest gap goes by the clock, so on a slow machine a storm cannot fall as far.
    let is_at_slowest = kind == "retry_storm" && calmed <= slowest_storm(widgets, seconds);
    assert!(
        fall >= least_fall || is_at_slowest,
        "{:#}",
        run.report().await["floods"]
    );

    for floods in estimates {
        let flood = floods
            .as_array()
            .unwrap()
            .iter()
            .find(|flood| flood["kind"] == kind);
        let flood = flood.unwrap_or_else(|| panic!("no {kind} in {floods:#}"));
        let [low, high] = ["calm_saves_low", "calm_saves_high"]
            .map(|end| flood[end].as_f64().unwrap() / flood["requests"].as_f64().unwrap());
        // The machine's speed varies, so the fall is taken from the very requests that were estimated.
        let fall = 1.0 - sample.rate_like(flood) / flood["per_second"].as_f64().unwrap();
        println!("  estimated: {low:.3} to {high:.3}, of {fall:.3}");
        assert!(low <= fall + 0.02 && high >= fall - 0.1, "{flood:#}");
    }
    run
}

#[tokio::test]
async fn a_loop_is_named_and_calmed_and_still_hears_its_user() {
    let run = assert_calmed("loop", 1, "loop", 10, 0.95).await;
    let flood = run.report().await["floods"][0].take();
    assert_eq!(
        [&flood["kind"], &flood["name"], &flood["calming"]],
        ["loop", "w-0", "slowed"]
    );
    assert_eq!(flood["fields"], json!(["status.syncedAt"]));

    for value in 0..5 {
        assert!(run.time_to_see_edit("w-0", value).await < Duration::from_secs(1));
        sleep(Duration::from_millis(300)).await;
    }
    run.t.admin.send(&Call::delete(&run.path("w-0"))).await.ok();
    assert!(run.time_to_print("missing w-0").await < Duration::from_secs(1));
}

#[tokio::test]
async fn twenty_loops_are_calmed() {
    assert_calmed("loop", 20, "loop", 20, 0.95).await;
}

#[tokio::test]
#[ignore = "takes 13 minutes"]
async fn a_thousand_loops_are_calmed() {
    assert_calmed("loop", 1000, "loop", 300, 0.95).await;
}

#[tokio::test]
async fn a_fight_is_named_and_calmed_and_is_won_once_the_rival_stops() {
    let run = assert_calmed("fight", 1, "fight", 10, 0.95).await;
    let flood = run.report().await["floods"][0].take();
    assert_eq!([&flood["kind"], &flood["other_writer"]], ["fight", "rival"]);
    assert_eq!(flood["fields"], json!(["data.key"]));
    let path = run.t.config_map_path("w-0");
    eventually("the repair", async || {
        run.t.admin.get(&path).await["data"]["key"] == "ours"
    })
    .await;
}

#[tokio::test]
async fn thirty_failing_objects_are_calmed_and_leave_a_turn_for_a_healthy_one() {
    let run = assert_calmed("storm", 30, "retry_storm", 10, 0.9).await;
    for value in 0..3 {
        assert!(run.time_to_see_edit("healthy", value).await < Duration::from_secs(3));
    }
}

#[tokio::test]
async fn one_failing_object_is_calmed() {
    assert_calmed("storm", 1, "retry_storm", 5, 0.9).await;
}

#[tokio::test]
async fn without_the_flag_a_fight_is_named_and_is_no_faster() {
    let direct = Run::start("fight", 1, json!({}), DIRECT).await;
    let proxied = Run::start("fight", 1, json!({}), Some(&[])).await;
    let (directly, by_default) = tokio::join!(
        beside_others(&direct, direct.rate(15)),
        beside_others(&proxied, proxied.rate(15))
    );
    println!("a fight: {directly:.0} a second directly, and {by_default:.0} on default flags");
    assert!(by_default <= directly);
    assert_eq!(proxied.report().await["floods"][0]["calming"], "off");
}
