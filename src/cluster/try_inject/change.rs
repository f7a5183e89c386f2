//! A change to a workload's pod template, and what it will do to the pods.

use serde_json::Value;

use super::{ownership, settings::Settings, template_of};
use crate::{cluster::pods::str_or_empty, inject::pod};

/// A change to the pod template that has passed a dry run, and may have been written since.
pub struct TemplateChange {
    /// The whole workload before the change.
    pub(super) before: Value,
    /// The whole workload after the change, as the apiserver has stored it or would.
    pub(super) after: Value,
    /// The pods from before the change. It is empty for an undo, for which nothing waits.
    pub(super) old_pod_uids: Vec<String>,
    pub(super) settings: Settings,
}

impl TemplateChange {
    /// Whether the template is the same as before.
    pub fn is_no_op(&self) -> bool {
        self.old_template() == self.new_template()
    }

    /// The workload after the change. Like kubectl's output, it has no `managedFields`.
    pub fn workload(&self) -> Value {
        let mut workload = self.after.clone();
        if let Some(metadata) = workload["metadata"].as_object_mut() {
            metadata.shift_remove("managedFields");
        }
        workload
    }

    /// All settings of the new template's sidecar, if it has one.
    pub fn effective_settings(&self) -> Option<Settings> {
        Settings::read(self.new_template())
    }

    /// The settings that the user has given or that were kept, without the defaults.
    pub fn chosen_settings(&self) -> &Settings {
        &self.settings
    }

    /// The field manager whose next server-side apply ends the change, if there is one.
    pub fn applier(&self) -> Option<&str> {
        ownership::applier(&self.after)
    }

    /// Whether the new template's label asks the webhook for a sidecar.
    pub fn still_asks_webhook(&self) -> bool {
        matches!(pod::wants_sidecar(self.new_template()), Ok(Some(true)))
    }

    /// Whether the controller creates a pod from the new template without anyone's help.
    pub fn brings_new_pods(&self) -> bool {
        let spec = &self.after["spec"];
        let stands_still = self.is_no_op()
            || spec["replicas"] == 0
            || spec["paused"] == true
            || self.strategy() == "OnDelete";
        !stands_still
    }

    /// Whether the rollout leaves the workload without any pod for a while.
    pub fn causes_downtime(&self) -> bool {
        let stops_all = match self.after["spec"]["replicas"].as_u64() {
            Some(replicas) => self.most_unavailable(replicas) >= replicas,
            // A DaemonSet goes from node to node.
            None => false,
        };
        stops_all && self.brings_new_pods()
    }

    /// How many of `replicas` pods the controller may stop before a new one is ready.
    fn most_unavailable(&self, replicas: u64) -> u64 {
        if self.strategy() == "Recreate" {
            return replicas;
        }
        if self.after["kind"] == "StatefulSet" {
            return 1;
        }
        let limits = &self.after["spec"]["strategy"]["rollingUpdate"];
        let unavailable = &limits["maxUnavailable"];
        let percent = str_or_empty(unavailable)
            .trim_end_matches('%')
            .parse::<u64>();
        let most = match percent {
            Ok(percent) => replicas * percent / 100,
            Err(_) => unavailable.as_u64().unwrap_or(0),
        };
        // Without a surge, one has to go even if the percentage rounds down to none.
        let never_surges = limits["maxSurge"] == 0 || limits["maxSurge"] == "0%";
        most.max(u64::from(never_surges))
    }

    /// How the controller replaces pods, such as `Recreate`.
    pub fn strategy(&self) -> &str {
        let spec = &self.after["spec"];
        let strategy = spec.get("strategy").unwrap_or(&spec["updateStrategy"]);
        str_or_empty(&strategy["type"])
    }

    pub(super) fn old_template(&self) -> &Value {
        template_of(&self.before)
    }

    pub(super) fn new_template(&self) -> &Value {
        template_of(&self.after)
    }
}
