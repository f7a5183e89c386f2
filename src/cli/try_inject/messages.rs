//! What `kube-hush try` tells its user, on standard error.

use std::io::{self, Write};

use crate::{
    cli::cluster::ClusterFlags,
    cluster::{TemplateChange, Workload},
    terminal::printable,
    upstream::Cluster,
};

/// The messages about one workload.
pub struct Messages<'a> {
    pub flags: &'a ClusterFlags,
    pub workload: &'a Workload,
    pub namespace: &'a str,
}

/// Prints one line, which may quote a pod or a kubeconfig.
pub fn say(line: &str) {
    // `eprintln!` would panic, and so skip the rollback, once Ctrl-C has ended a pipe's reader.
    let _ = writeln!(io::stderr(), "kube-hush: {}", printable(line));
}

impl Messages<'_> {
    /// Names the workload and its cluster.
    pub fn target(&self, cluster: &Cluster) {
        say(&format!(
            "{} in the namespace {}, context {} ({})",
            self.workload,
            self.namespace,
            cluster.context,
            cluster.address()
        ));
    }

    /// Says how the sidecar is to run, and warns if the workload will be down.
    pub fn plan(&self, change: &TemplateChange) {
        if let Some(sidecar) = change.effective_settings() {
            if sidecar.is_observing() {
                say("mode observe: the sidecar forwards every request, and checks its own answers");
            } else {
                say("mode enforce: the sidecar itself answers requests that would change nothing");
            }
            say(&format!("settings: {}", change.chosen_settings()));
        }
        if change.causes_downtime() {
            say(&format!(
                "warning: {} stops its old pods first, by the strategy {}, so it is down until the new ones run",
                self.workload,
                change.strategy()
            ));
        }
    }

    /// Ends a dry run.
    pub fn dry_run(&self, change: &TemplateChange) {
        let outcome = if change.is_no_op() {
            "would stay as it is"
        } else if change.effective_settings().is_some() {
            "would get this sidecar"
        } else {
            "would lose its sidecar"
        };
        say(&format!("{} {outcome} (dry run)", self.workload));
    }

    /// Says how long the sidecar stays, and what to run next.
    pub fn injected(&self, change: &TemplateChange) {
        let workload = self.workload;
        let undo = self.undo_command();
        match change.applier() {
            Some(manager) => say(&format!(
                "{workload} has the sidecar until {manager} next applies it, or until `{undo}`"
            )),
            None => say(&format!("{workload} has the sidecar until `{undo}`")),
        }
        let report = self.flags.command("report", workload, self.namespace);
        say(&format!("next: `{report}`"));
    }

    /// Says what `--undo` has done.
    pub fn undone(&self, change: &TemplateChange) {
        let workload = self.workload;
        if change.is_no_op() {
            say(&format!(
                "the template of {workload} has no sidecar. If its namespace asks the webhook for one, label the template kube-hush/inject=disabled"
            ));
        } else if change.still_asks_webhook() {
            say(&format!(
                "the label of {workload} still asks the webhook for a sidecar; undo once more to turn that off"
            ));
        } else {
            say(&format!(
                "took the sidecar out of the template of {workload}. Its pods are now being replaced; `kubectl rollout status` waits for that"
            ));
        }
    }

    /// The command that takes the sidecar out.
    pub fn undo_command(&self) -> String {
        self.flags
            .command("try --undo", self.workload, self.namespace)
    }
}
