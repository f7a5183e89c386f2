//! `kube-hush estimate`, on part of a test's audit log.

use serde_json::Value;

use super::process::Process;
use super::proxy::kube_hush;

pub async fn estimate(lines: &[String], flags: &[&str]) -> String {
    let mut command = kube_hush();
    let log = lines.concat();
    let process = Process::spawn_with_input(command.arg("estimate").args(flags), log.as_bytes());
    process.wait().await.success()
}

/// One of `accounts[]`.
pub async fn estimate_for(user: &str, lines: &[String]) -> Value {
    estimate_json(lines, &["--user", user]).await["accounts"][0].take()
}

/// What a policy at the level Metadata would have logged.
pub fn without_bodies(lines: &[String]) -> Vec<String> {
    let strip = |line: &String| {
        let mut event: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        event.retain(|key, _| !matches!(&**key, "requestObject" | "responseObject"));
        event["level"] = "Metadata".into();
        format!("{}\n", Value::from(event))
    };
    lines.iter().map(strip).collect()
}

/// All that `--json` prints.
pub async fn estimate_json(lines: &[String], flags: &[&str]) -> Value {
    serde_json::from_str(&estimate(lines, &[flags, &["--json"]].concat()).await).unwrap()
}
