//! The operator of `examples/operator`, and its Websites.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::call::Call;
use super::crd::install_definition;
use super::fixture::{Fixture, object};
use super::install::run_to_end;
use super::process::Process;
use super::proxy::build_dir;
use super::tools::isolated_command;
use super::wait::eventually;

/// Five applies of children, one delete of an absent child and one apply of the status.
pub const WRITES_PER_RECONCILE: usize = 7;

/// Builds an example with this program's profile. `cargo test --test NAME` builds none.
pub async fn example(name: &str) -> PathBuf {
    let dir = build_dir();
    let profile = dir
        .file_name()
        .unwrap()
        .to_string_lossy()
        .replace("debug", "dev");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args([
            "build",
            "--profile",
            &profile,
            "--example",
            name,
            "--manifest-path",
        ])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.toml"))
        .arg("--target-dir")
        .arg(dir.parent().unwrap());
    // Cargo sets these for a running test, and some build scripts run again when they change.
    for (variable, _) in std::env::vars_os() {
        let text = variable.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(variable);
        }
    }
    let built = tokio::task::spawn_blocking(move || run_to_end(&cargo))
        .await
        .unwrap();
    built.unwrap_or_else(|error| panic!("{error:#}"));
    dir.join("examples").join(name)
}

/// Installs the CRD, and creates `site-0`, `site-1` and so on in the fixture's namespace.
pub async fn create_websites(t: &Fixture, count: usize) {
    let definition = serde_saphyr::from_str(include_str!("../../examples/operator/crd.yaml"));
    install_definition(&t.admin, &definition.unwrap()).await;
    for number in 0..count {
        let spec = json!({"spec": {"image": "example.invalid/web:1", "greeting": "hello"}});
        let website = object("example.com/v1", "Website", &format!("site-{number}"), spec);
        let create = Call::post(&t.collection("example.com/v1", "websites"), &website);
        t.admin.send(&create).await.ok();
    }
}

pub struct Operator {
    pub process: Process,
}

impl Operator {
    /// It works in the kubeconfig's default namespace.
    pub async fn start(kubeconfig: &Path, requeue: &str) -> Self {
        Self::with_flags(kubeconfig, &["--requeue", requeue]).await
    }

    pub async fn with_flags(kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut command = isolated_command(example("operator").await);
        command.env("KUBECONFIG", kubeconfig).args(flags);
        Self {
            process: Process::spawn(&mut command),
        }
    }

    /// How many reconciles have succeeded.
    pub fn reconciles(&self) -> usize {
        self.process.stdout().lines().count()
    }

    /// How many times the least reconciled of `websites` Websites was reconciled.
    pub fn passes(&self, websites: usize) -> usize {
        let output = self.process.stdout();
        let mut counts = HashMap::<_, usize>::new();
        for line in output
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
        {
            *counts.entry(line).or_default() += 1;
        }
        if counts.len() < websites {
            0
        } else {
            counts.into_values().min().unwrap_or(0)
        }
    }

    /// Waits until [`Operator::passes`] has grown by `more`.
    pub async fn wait_for_passes(&self, websites: usize, more: usize) {
        let goal = self.passes(websites) + more;
        eventually(&format!("the operator's pass {goal}"), async || {
            self.process.assert_running();
            self.passes(websites) >= goal
        })
        .await;
    }
}
