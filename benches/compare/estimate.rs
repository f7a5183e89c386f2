//! How fast `estimate` reads a log, beside jq, and in how much memory.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use serde_json::Value;
use testbed::{
    ControlPlane, Fixture, kube_hush,
    operator::{Operator, create_websites},
};

use crate::{
    compare, report,
    usage::{median, peak_until_exit},
};

const WEBSITES: usize = 100;
const ACCOUNTS: usize = 20;
const PASS: Duration = Duration::from_secs(30);
const TIMED_BYTES: usize = 500_000_000;
const LARGE_BYTES: usize = 5_000_000_000;
const COUNT_BY_USER: &str = "reduce inputs as $e ({}; .[$e.user.username] += 1)";

pub async fn measure(plane: &Arc<ControlPlane>) {
    let t = Fixture::on(plane.clone()).await;
    let (pass, log) = (one_pass(&t).await, t.dir.path().join("log"));
    let (mut estimate, mut jq) = (kube_hush(), Command::new("jq"));
    estimate.arg("estimate").arg(&log).stdout(Stdio::null());
    jq.args(["-n", COUNT_BY_USER])
        .arg(&log)
        .stdout(Stdio::null());

    let megabytes = write_log(&log, &pass, TIMED_BYTES) as f64 / 1e6;
    let rate = |command: &mut Command| {
        let start = Instant::now();
        assert!(command.status().unwrap().success());
        megabytes / start.elapsed().as_secs_f64()
    };
    let (own, theirs) = (0..3).map(|_| (rate(&mut estimate), rate(&mut jq))).unzip();
    let measure = "MB of audit log estimated a second";
    compare(measure, median(own), "jq, counting by user", median(theirs));

    write_log(&log, &pass, LARGE_BYTES);
    report(
        "Peak MiB for 5 GB of audit log",
        peak_until_exit(&mut estimate),
    );
}

/// The operator's records, with placeholders for the id, the time and the account.
struct Templates {
    /// These show its rights, and come once.
    watches: Vec<String>,
    /// An idle pass. All are no-op writes, which cost the estimate most.
    pass: Vec<String>,
}

async fn one_pass(t: &Fixture) -> Templates {
    create_websites(t, WEBSITES).await;
    let operator =
        Operator::start(&t.kubeconfig().write(t.dir.path().join("config")), "100ms").await;
    let lines = || t.plane.audit.lines_with(&format!("\"{}\"", t.user.name));
    operator.wait_for_passes(WEBSITES, 3).await;
    let earlier = lines().len();
    operator.wait_for_passes(WEBSITES, 2).await;
    let lines = lines();
    let is_watch = |line: &&String| line.contains(r#""verb":"watch""#);
    Templates {
        watches: templates(t, lines.iter().filter(is_watch)),
        pass: templates(t, &lines[earlier..]),
    }
}

/// Returns one template for each URI.
fn templates<'a>(t: &Fixture, lines: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut by_request = std::collections::BTreeMap::new();
    for line in lines {
        let mut event: Value = serde_json::from_str(line).unwrap();
        event["auditID"] = "@ID@".into();
        event["requestReceivedTimestamp"] = "@TIME@".into();
        event["stageTimestamp"] = "@TIME@".into();
        let template = event
            .to_string()
            .replace(&t.user.name, "operator-@ACCOUNT@");
        let template = template.replace(&t.namespace, "team-@ACCOUNT@");
        by_request.insert(event["requestURI"].to_string(), template);
    }
    by_request.into_values().collect()
}

/// Many accounts repeat the pass, each on objects of its own. Returns the log's size.
fn write_log(path: &Path, templates: &Templates, least_bytes: usize) -> usize {
    let for_each_account = |records: &[String]| {
        let mut all = Vec::new();
        for account in 0..ACCOUNTS {
            all.extend(
                records
                    .iter()
                    .map(|it| it.replace("@ACCOUNT@", &account.to_string())),
            );
        }
        all
    };
    let watches = for_each_account(&templates.watches);
    let round = for_each_account(&templates.pass);
    let (mut out, mut time) = (
        BufWriter::new(File::create(path).unwrap()),
        SystemTime::now(),
    );
    let mut bytes = 0;
    for template in watches.iter().chain(round.iter().cycle()) {
        time += PASS / round.len() as u32;
        let line = template
            .replace("@ID@", &format!("{:036x}", fastrand::u128(..)))
            .replace(
                "@TIME@",
                &humantime::format_rfc3339_micros(time).to_string(),
            );
        writeln!(out, "{line}").unwrap();
        bytes += line.len() + 1;
        if bytes >= least_bytes {
            break;
        }
    }
    out.flush().unwrap();
    bytes
}
