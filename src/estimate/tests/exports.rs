//! Logs as they are really exported: with gaps, several clusters, a limit on rows, or local dates.

use std::ops::Range;

use super::*;
use crate::estimate::DateOrder;

const WEEK: u64 = 7 * 86_400;

/// One request every 10 s, which is 8,640 a day.
fn steady(user: &str, seconds: Range<u64>) -> Vec<Value> {
    let request = |second| by(user, apply(second, object(7, 1, 1)));
    seconds.step_by(10).map(request).collect()
}

fn json_of_files(files: &[String]) -> Value {
    serde_json::to_value(findings_of_files(files, &options()).unwrap()).unwrap()
}

#[track_caller]
fn assert_daily(json: &Value, user: &str, expected: f64) {
    let mut accounts = json["accounts"].as_array().unwrap().iter();
    let account = accounts.find(|it| it["user"] == user).unwrap();
    let rate = account["per_day"]["requests"].as_f64().unwrap();
    assert!((rate / expected - 1.0).abs() < 0.03, "{user}: {rate}");
}

#[track_caller]
fn assert_no_verdict(json: &Value, cause: &str, words: &str) {
    assert_eq!(json["no_verdict"]["cause"], cause);
    let message = json["no_verdict"]["message"].as_str().unwrap();
    assert!(message.contains(words), "{message}");
    let account = &json["accounts"][0];
    assert_eq!(account["verdict"], "unknown");
    assert!(account["command"].is_null() && account["per_day"].is_null());
}

#[test]
fn a_stray_record_changes_neither_the_rate_nor_the_saving() {
    let hour = steady(ME, WEEK..WEEK + 3600);
    let with_stray = [steady(ME, 0..1), hour.clone()].concat();
    assert_daily(&json_of(&with_stray, &options()), ME, 8640.0);
    assert_eq!(ends(&mine(&with_stray))[1], ends(&mine(&hour))[1]);
    let minute = [steady(ME, 0..1), steady(ME, WEEK..WEEK + 60)].concat();
    assert_no_verdict(&json_of(&minute, &options()), "too_short", "covers 50s");
    let scattered = [0, WEEK, 2 * WEEK].map(|second| event(second, "get", "/api"));
    assert_no_verdict(&json_of(&scattered, &options()), "too_short", "covers 0s");
}

#[test]
fn a_missing_night_is_left_out_but_the_pauses_between_passes_count() {
    let two_hours = [steady(ME, 0..3600), steady(ME, 40_000..43_600)].concat();
    assert_daily(&json_of(&two_hours, &options()), ME, 8640.0);
    let passes = (0..48).flat_map(|pass| steady(ME, pass * 1800..pass * 1800 + 50));
    assert_daily(&json_of(&Vec::from_iter(passes), &options()), ME, 240.0);
}

#[test]
fn a_log_in_bursts_says_so_whatever_their_length_and_beside_strays_and_duplicates() {
    for seconds in [60, 290, 330] {
        let burst = |hour: u64| steady(ME, WEEK + hour * 3600..WEEK + hour * 3600 + seconds);
        let strays = (0..30).flat_map(|hour| steady(ME, hour * 7200..hour * 7200 + 1));
        let bursts = Vec::from_iter((0..24).flat_map(burst));
        let expected = json_of(&bursts, &options());
        assert!(expected["seconds"].as_f64() > Some(23.0 * 3600.0));
        assert!(expected["notes"].to_string().contains("is in bursts"));
        let stray_days = Vec::from_iter(strays.step_by(12));
        let messy = [stray_days, bursts.clone(), bursts].concat();
        assert_eq!(json_of(&messy, &options())["seconds"], expected["seconds"]);
    }
    assert!(!text(&busy(), Layout::Summary).contains("is in bursts"));
}

#[test]
fn an_account_on_an_apiserver_with_too_short_a_log_is_said_to_have_no_verdict() {
    let logs = [steady("long", 0..3600), steady("short", 3300..3600)];
    let findings = findings_of_files(&logs.map(|log| lines(&log)), &options()).unwrap();
    let text = findings.to_text(Layout::Summary, 100);
    assert!(
        text.contains("No account with a verdict is worth"),
        "{text}"
    );
    assert!(text.contains("No verdict on 1 account, whose"), "{text}");
}

#[test]
fn each_account_is_measured_by_the_log_of_its_own_apiserver() {
    let logs = [
        lines(&steady("long", 0..7200)),
        lines(&steady("short", 5400..7200)),
    ];
    let from_node = |node: usize| {
        String::from_iter(
            logs[node]
                .lines()
                .map(|line| format!("master-{node} {line}\n")),
        )
    };
    for json in [
        json_of_files(&logs),
        json_of_files(&[from_node(0) + &from_node(1)]),
    ] {
        assert_daily(&json, "long", 8640.0);
        assert_daily(&json, "short", 8640.0);
    }
}

#[test]
fn an_account_that_is_in_one_of_two_rotated_files_was_idle_in_the_other() {
    let first = [steady("always", 0..3600), steady("job", 0..3600)].concat();
    let json = json_of_files(&[lines(&first), lines(&steady("always", 3600..7200))]);
    assert_daily(&json, "always", 8640.0);
    assert_daily(&json, "job", 4320.0);
}

#[test]
fn clusters_in_one_export_are_kept_apart() {
    let in_cluster = |name: &str, events: Vec<Value>| {
        let id = format!("/subscriptions/s/managedclusters/{name}");
        Vec::from_iter(
            events
                .into_iter()
                .map(|it| with(it, json!({"_ResourceId": id}))),
        )
    };
    let other = hundred(|second| apply(second, object(900, 2, 2)));
    let export = [in_cluster("prod", busy()), in_cluster("dev", other.clone())].concat();
    for (cluster, name, alone) in [(None, "prod", busy()), (Some("DEV"), "dev", other)] {
        let cluster = cluster.map(String::from);
        let json = json_of(
            &export,
            &Options {
                cluster,
                ..options()
            },
        );
        assert_eq!(json["cluster"], name);
        assert_eq!(ends(&json["accounts"][0]), ends(&mine(&alone)));
    }
    assert!(text(&export, Layout::Summary).contains("--cluster picks another: dev"));
    let cluster = Some("test".into());
    let error = findings(
        &export,
        &Options {
            cluster,
            ..options()
        },
    )
    .err()
    .unwrap();
    assert!(error.to_string().contains(r#"names ["dev", "prod"]"#));
}

#[test]
fn a_short_log_has_its_counts_and_no_verdict() {
    let json = json_of(&watching(&busy()[..120]), &options());
    assert_no_verdict(&json, "too_short", "covers 1m 59s");
    assert!(ends(&json["accounts"][0])[0] > 100);
}

#[test]
fn an_export_that_is_cut_off_gets_no_verdict() {
    let rows = |count: u64, columns: Value| {
        let row = |second| with(event(second, "get", OBJECT), columns.clone());
        Value::from_iter((0..count).map(row)).to_string()
    };
    let whole = rows(700, json!({"ExpectedRows": "700"}));
    assert!(json_of_files(std::slice::from_ref(&whole))["no_verdict"].is_null());
    let compact = format!(r#"{{"rows":{}}}"#, rows(700, json!({})));
    let indented = format!("{:#}", serde_json::from_str::<Value>(&compact).unwrap());
    let after_inner_brace = indented.rfind("\n    }").unwrap() + 6;
    let csv = portal_csv(",", "1", |m, s| format!("2/25/2025, 9:{m:02}:{s:02} AM"));
    for file in [&compact, &indented, csv.trim_end()] {
        assert!(json_of_files(&[file.into()])["no_verdict"].is_null());
    }
    for (file, words) in [
        (whole[..whole.len() - 100].into(), "ends in the middle"),
        (compact[..compact.len() - 2].into(), "ends in the middle"),
        (indented[..after_inner_brace].into(), "ends in the middle"),
        (csv[..csv.len() - 3].into(), "ends in the middle"),
        (csv[..csv.len() - 6].into(), "ends in the middle"),
        (
            rows(700, json!({"ExpectedRows": "700,000"})),
            "700 of the 700000 rows",
        ),
        (
            rows(700, json!({"ExpectedRows": "900"})),
            "700 of the 900 rows",
        ),
        (
            rows(1000, json!({"TimeGenerated": time(0)})),
            "exactly 1000 rows",
        ),
    ] {
        assert_no_verdict(&json_of_files(&[file]), "cut_off", words);
    }
}

/// A quarter of an hour as Azure's portal saves it. `time` writes a minute and a second.
fn portal_csv(delimiter: &str, size: &str, time: impl Fn(u64, u64) -> String) -> String {
    let header = "TIMEGENERATED [Amsterdam, Berlin]|auditid|Verb|REQUESTURI|User|RequestReceivedTime [UTC]|_billedsize";
    let rows = (0..=90).map(|round| {
        let time = time(round / 6, round % 6 * 10);
        format!(r#"{time}|{round}|get|{OBJECT}|{{""username"":""me""}}|{time}|{size}"#)
    });
    let quote = |row: String| format!("\"{}\"\r\n", row.replace('|', &format!("\"{delimiter}\"")));
    [header.into()].into_iter().chain(rows).map(quote).collect()
}

#[test]
fn the_portals_csv_is_read_in_any_locale() {
    for file in [
        portal_csv(",", "2,048", |m, s| {
            format!("2/25/2025, 9:{m:02}:{s:02}.391 AM")
        }),
        portal_csv(";", "2.048", |m, s| {
            format!("25.02.2025, 09:{m:02}:{s:02},391")
        }),
        portal_csv("\t", "2 048", |m, s| format!("25/02/2025 09:{m:02}:{s:02}")),
    ] {
        let json = json_of_files(&[file]);
        assert_eq!(json["from"], "2025-02-25T09:00:00Z");
        assert_eq!(json["seconds"], 900.0);
        assert_eq!(json["total"]["bytes"], 91 * 2048);
    }
}

#[test]
fn times_that_would_need_a_guess_get_no_verdict() {
    let ambiguous = portal_csv(",", "1", |m, s| format!("2/3/2025, 9:{m:02}:{s:02} AM"));
    let rounded = portal_csv(",", "1", |m, _| format!("2/25/2025 9:{m:02}"));
    for (file, words) in [(ambiguous.clone(), "--date-order"), (rounded, "no seconds")] {
        assert_no_verdict(&json_of_files(&[file]), "unreadable_times", words);
    }
    let day_first = |file: &str| {
        let mut log = AuditLog::new(Some(DateOrder::DayFirst));
        log.read("the file", file.as_bytes()).unwrap();
        serde_json::to_value(log.estimate(&options(), &Progress::hidden()).unwrap()).unwrap()
    };
    assert_eq!(day_first(&ambiguous)["from"], "2025-03-02T09:00:00Z");
    let month_first = day_first(&ambiguous.replace("2/3/", "2/25/"));
    assert_no_verdict(&month_first, "unreadable_times", "contradict --date-order");
}
