//! `kube-hush estimate` as a command: which inputs it reads, and how it reports bad ones.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use testbed::{estimate::estimate, *};

/// Deletes an absent ConfigMap 40 times, and returns the audit records of those requests.
async fn deletes(t: &Fixture) -> Vec<String> {
    let (client, delete) = (
        t.plane.client(&t.user),
        Call::delete(&t.config_map_path("a")),
    );
    for _ in 0..40 {
        assert_eq!(client.send(&delete).await.status, 404);
    }
    t.plane.audit.lines_with(&format!("\"{}\"", t.user.name))
}

async fn run(t: &Fixture, arguments: &[&str]) -> Finished {
    let mut command = kube_hush();
    command.current_dir(t.dir.path()).arg("estimate");
    Process::run(command.args(arguments)).await
}

#[tokio::test]
async fn a_directory_of_overlapping_files_reads_like_the_log_itself() {
    let t = Fixture::new().await;
    let lines = deletes(&t).await;
    fs::create_dir_all(t.dir.path().join("logs/older")).unwrap();
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(lines[..25].concat().as_bytes()).unwrap();
    t.write("logs/older/1.gz", packed.finish().unwrap());
    t.write("logs/0.log", lines[15..].concat().replace('\n', "\r\n\r\n"));
    t.write("logs/notes.html", "<html></html>");

    let finished = run(&t, &["logs", "--json"]).await;
    assert!(
        finished
            .stderr
            .contains("logs/notes.html has no audit events")
    );
    let json = finished.success();
    assert_eq!(json, estimate(&lines, &["--json"]).await);
    let account = serde_json::from_str::<Value>(&json).unwrap()["accounts"][0].take();
    assert_eq!(account["user"], t.user.name);
    assert_eq!(account["requests"], 40);
    assert_eq!(account["bytes"], lines.concat().len());
    assert_eq!(account["split"]["no_op_writes"]["requests"], 40);
}

/// Runs the command on the sample, from the root of the repository as the README does.
async fn on_sample(flags: &[&str], columns: &str) -> String {
    let mut command = kube_hush();
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("COLUMNS", columns);
    command.args(["estimate", "examples/audit.jsonl.gz"]);
    Process::run(command.args(flags)).await.success()
}

#[tokio::test]
async fn the_sample_prints_what_the_readme_shows_or_fits_a_narrower_terminal() {
    let screen = on_sample(&[], "").await;
    assert!(
        include_str!("../../../README.md").contains(&screen),
        "{screen}"
    );
    let narrow = on_sample(&["-o", "text"], "60").await;
    assert!(
        narrow.lines().all(|line| line.chars().count() <= 60),
        "{narrow}"
    );
    assert!(
        on_sample(&["--user", "shop"], "")
            .await
            .contains("Audit id: ")
    );
}

#[tokio::test]
async fn the_output_may_be_json_or_a_page_that_loads_nothing() {
    let json = on_sample(&["-o", "json"], "").await;
    assert_eq!(json, on_sample(&["--json"], "").await);
    let best = serde_json::from_str::<Value>(&json).unwrap()["accounts"][0].take();

    let yaml = on_sample(&["-o", "yaml"], "").await;
    assert!(yaml.contains("\nrequests: 7580\n"), "{yaml}");
    let page = on_sample(&["--output=html"], "").await;
    let evidence = [&best["command"], &best["top_objects"][0]["audit_id"]];
    for part in evidence.map(|it| it.as_str().unwrap()) {
        assert!(page.contains(part), "{part}");
    }
    assert!(page.contains("Requests over time") && page.contains("Hot loop"));
    for reference in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[tokio::test]
async fn bad_input_is_named() {
    let t = Fixture::new().await;
    t.write("audit.log", deletes(&t).await.concat());
    t.write("empty", "");
    for (arguments, expected) in [
        ("absent", "cannot read absent"),
        ("empty", "empty has no audit events. It seems to be empty"),
        ("empty empty", "found no audit events in 2 files"),
        (
            "audit.log --user nobody",
            "no user whose name holds \"nobody\"",
        ),
        ("audit.log --cluster prod", "name no cluster"),
        ("audit.log -o xml", "text, json, yaml, html"),
        ("audit.log --until 2001-01-01", "the log runs from 20"),
        (
            "audit.log --since 1h --until 2h",
            "--since must be before --until",
        ),
        (
            "audit.log --since 01/02/2026",
            "expected a date such as 2026-01-31",
        ),
    ] {
        let finished = run(&t, &Vec::from_iter(arguments.split(' '))).await;
        assert!(!finished.status.success() && finished.stdout.is_empty());
        assert!(finished.stderr.contains(expected), "{}", finished.stderr);
    }
}
