//! The figures at the dashboard's top, from six made-up hours whose right answers are known.

use std::{fmt::Write, ops::Range};

use serde_json::json;
use testbed::*;

use super::{
    prometheus::{Prometheus, interpolate},
    query,
};

/// The Unix time of the first scrape. The others follow a minute apart.
const START: u64 = 1_700_000_000;
const HALFWAY: u64 = 180;
const END: u64 = 360;
const AUDIT_BYTES_A_REQUEST: u64 = 1 << 20;

/// One run of a proxy.
///
/// Each minute its operator sends 100 requests, of which `no_ops` change nothing. It adds 10 of its own.
struct Run {
    /// The namespace, the workload and the pod.
    names: [&'static str; 3],
    mode: &'static str,
    minutes: Range<u64>,
    no_ops: u64,
    /// Found before the first scrape, so that the counter never rises.
    mismatches: u64,
    /// The minutes in which it has a loop of 50 requests a second.
    looping: Range<u64>,
}

fn runs() -> Vec<Run> {
    let run = |names, mode, minutes, no_ops| Run {
        names,
        mode,
        minutes,
        no_ops,
        mismatches: 0,
        looping: 0..0,
    };
    vec![
        Run {
            looping: 20..30,
            ..run(["ops", "rolled", "rolled-1"], "enforce", 0..HALFWAY, 60)
        },
        run(["ops", "rolled", "rolled-2"], "enforce", HALFWAY..END, 60),
        // A StatefulSet's pod comes back with its name, and here with its address.
        run(["ops", "promoted", "promoted-0"], "observe", 0..HALFWAY, 90),
        run(
            ["ops", "promoted", "promoted-0"],
            "enforce",
            HALFWAY..END,
            40,
        ),
        Run {
            mismatches: 2,
            ..run(["ops", "trial", "trial-1"], "observe", 0..END, 80)
        },
        Run {
            looping: 300..END,
            ..run(["other", "trial", "trial-1"], "observe", 0..END, 35)
        },
        run(["ops", "young", "young-1"], "enforce", END - 5..END, 20),
        // It is scraped without the PodMonitor's labels.
        run(["", "", ""], "enforce", 0..END, 20),
    ]
}

/// The metric, the labels and the value of each series of `run` in `minute`.
fn scrape(run: &Run, minute: u64) -> Vec<(&'static str, String, u64)> {
    let age = minute - run.minutes.start;
    let looping = u64::from(run.looping.contains(&minute));
    let mut samples = vec![
        ("build_info", format!("mode={:?}", run.mode), 1),
        (
            "mismatches_total",
            r#"resource="pods""#.into(),
            run.mismatches,
        ),
        ("flood_objects", r#"kind="loop""#.into(), looping),
        (
            "flood_requests_per_second",
            r#"kind="loop""#.into(),
            50 * looping,
        ),
    ];
    let saved = if run.mode == "enforce" { run.no_ops } else { 0 };
    // Half of what could be saved gets a reply that can't be compared.
    let compared = (run.no_ops - saved) * age / 2;
    samples.push(("compared_answers_total", String::new(), compared));
    for (outcome, a_minute) in [
        ("saved", saved),
        ("saveable", run.no_ops - saved),
        ("forwarded", 100 - saved),
        ("own", 10),
    ] {
        let labels = format!(r#"class="writes",outcome="{outcome}""#);
        let requests = a_minute * age;
        samples.push(("class_requests_total", labels.clone(), requests));
        let bytes = requests * AUDIT_BYTES_A_REQUEST;
        samples.push(("class_audit_bytes_total", labels, bytes));
    }
    samples
}

/// A Prometheus whose storage holds [`runs`].
struct History {
    prometheus: Prometheus,
    _dir: tempfile::TempDir,
}

impl History {
    async fn load() -> Self {
        let mut text = String::new();
        for run in runs() {
            let [namespace, workload, pod] = run.names;
            let target = format!(
                r#"job="kube-hush",instance="{pod}:9444",namespace="{namespace}",workload="{workload}",pod="{pod}""#
            );
            for minute in run.minutes.clone() {
                let time = START + 60 * minute;
                for (name, labels, value) in scrape(&run, minute) {
                    let labels = format!("{target},{labels}");
                    let labels = labels.trim_end_matches(',');
                    writeln!(text, "kube_hush_{name}{{{labels}}} {value} {time}").unwrap();
                }
            }
        }
        let dir = scratch_dir();
        std::fs::write(dir.path().join("samples"), text + "# EOF\n").unwrap();
        let mut promtool = Tool::Promtool.command().await;
        promtool.args("tsdb create-blocks-from openmetrics samples data".split(' '));
        Process::run(promtool.current_dir(dir.path()))
            .await
            .success();
        Self {
            prometheus: Prometheus::start(dir.path(), &json!({})).await,
            _dir: dir,
        }
    }

    /// Asserts the rows of `name` in the panel `title`, for the day up to the last scrape.
    ///
    /// A value may be 5% off, since `rate` is too low in the first four minutes of each run.
    async fn assert_shows(&self, title: &str, name: &str, expected: &[(&str, f64)]) {
        let query = interpolate(&query(title, name), "1d", "1m");
        let time = START + 60 * (END - 1);
        let rows = self.prometheus.rows(&query, Some(time)).await;
        let is_shown = |(key, value): &(&str, f64)| {
            rows.get(*key)
                .is_some_and(|shown| (shown - value).abs() <= 0.05 * value)
        };
        assert!(
            rows.len() == expected.len() && expected.iter().all(is_shown),
            "{title}, {name}: {rows:?}, not {expected:?}"
        );
    }
}

#[tokio::test]
async fn savings_are_by_operator_and_what_is_only_observed_is_kept_apart() {
    let history = History::load().await;
    let table = "Net savings by operator";
    // Net requests a minute. The young operator has run too briefly for a day's figure.
    let net = [
        ("enforce", 10.0),
        ("ops/promoted/enforce", 30.0),
        ("ops/rolled/enforce", 50.0),
        ("ops/trial/observe", 70.0),
        ("other/trial/observe", 25.0),
    ];
    let mut shares = net.map(|(row, net)| (row, net / 100.0)).to_vec();
    shares.push(("ops/young/enforce", 0.1));
    history
        .assert_shows(table, "Share of requests", &shares)
        .await;

    let minutes_a_day = 1440.0;
    let bytes_a_day = minutes_a_day * AUDIT_BYTES_A_REQUEST as f64;
    let dollars_a_month = bytes_a_day * 30.0 / f64::from(1 << 30) * 0.50;
    for (column, factor) in [
        ("Requests a day", minutes_a_day),
        ("Audit log a day", bytes_a_day),
        ("Dollars a month", dollars_a_month),
    ] {
        let expected = net.map(|(row, net)| (row, net * factor));
        history.assert_shows(table, column, &expected).await;
    }
    for (total, factor) in [
        ("Requests a day", minutes_a_day),
        ("Dollars a month", dollars_a_month),
    ] {
        for (name, net) in [("saves", 10.0 + 30.0 + 50.0), ("would save", 70.0 + 25.0)] {
            history
                .assert_shows(total, name, &[("", net * factor)])
                .await;
        }
    }
    // These are a second's requests, of which none may be counted twice.
    for (name, a_minute) in [
        ("saved", 60.0 + 40.0 + 20.0 + 20.0),
        ("forwarded, but would be saved", 80.0 + 35.0),
        ("forwarded", 40.0 + 60.0 + 20.0 + 65.0 + 80.0 + 80.0),
    ] {
        history
            .assert_shows("Requests", name, &[("", a_minute / 60.0)])
            .await;
    }
}

#[tokio::test]
async fn wrong_answers_and_floods_name_their_operator_even_when_they_are_over() {
    let history = History::load().await;
    // An operator that has only enforced is absent: a zero would claim that it was checked.
    let wrong = [
        ("ops/promoted", 0.0),
        ("ops/trial", 2.0),
        ("other/trial", 0.0),
    ];
    history
        .assert_shows("Safety by operator", "Wrong answers", &wrong)
        .await;
    let compared = (90 * HALFWAY + (80 + 35) * END) / 2;
    for (name, value) in [("wrong", 2.0), ("compared", compared as f64)] {
        history
            .assert_shows("Wrong answers", name, &[("", value)])
            .await;
    }

    history
        .assert_shows("Flooding now", "operators", &[("", 1.0)])
        .await;
    for (column, past, present) in [
        ("Objects now", 0.0, 1.0),
        ("Rate now", 0.0, 50.0),
        ("A pod's peak", 50.0, 50.0),
    ] {
        let expected = [("ops/rolled/loop", past), ("other/trial/loop", present)];
        history
            .assert_shows("Floods by operator", column, &expected)
            .await;
    }
}
