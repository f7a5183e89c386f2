//! Working out the new pod template. Nothing here stores anything.

use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use super::{
    TemplateChange, TryError, TryInject, ownership,
    settings::{Settings, SettingsChange},
    template_of,
};
use crate::{
    client::JsonApi,
    cluster::{
        Findings,
        check::{StoredWorkload, SubjectFindings, admission},
    },
    inject::{
        manifest::remove_sidecar,
        pod::{self, AdmissionContext, Injector},
    },
};

impl TryInject<'_> {
    /// Plans to add the sidecar to the pod template. One that is there keeps the settings that
    /// `change` does not name.
    ///
    /// If the new pods would not work, it fails with [`TryError::Problems`], and `findings` say
    /// why. They can also get notes when it succeeds.
    pub async fn plan_injection(
        &self,
        injector: &Injector,
        change: &SettingsChange,
        findings: &mut Findings,
    ) -> Result<TemplateChange, TryError> {
        let before = self.get().await?;
        let workload =
            StoredWorkload::new(self.namespace, self.workload.clone(), Some(before.clone()));
        let mut own_findings = findings.about(workload.title());
        let surroundings =
            admission::read_surroundings(self.client, &workload, &mut own_findings).await;

        let earlier = self.earlier_settings(&workload).await;
        let mut settings = earlier.without_defaults(|settings| {
            admission::inject_template(&workload, &settings.given_to(injector), &surroundings)
        });
        check_change(&workload, &settings, change, &mut own_findings);
        settings.change(change);
        if !settings.contains("image") && annotation(&workload, "image").is_none() {
            return Err(TryError::NoImage);
        }

        let injector = settings.given_to(injector);
        let Some(injected) = inject(&workload, &injector, &surroundings, &mut own_findings) else {
            return Err(TryError::Problems(self.workload.clone()));
        };
        admission::admit(self.client, &workload, &injected, &mut own_findings).await;
        if findings.problems() > 0 {
            return Err(TryError::Problems(self.workload.clone()));
        }
        Ok(TemplateChange {
            after: self.dry_run_template(&before, injected).await?,
            before,
            old_pod_uids: Vec::new(),
            settings,
        })
    }

    /// Plans to take the sidecar out of the pod template. If the template has none, but its label
    /// asks the webhook for one, the label is turned off.
    pub async fn plan_undo(&self) -> Result<TemplateChange, TryError> {
        let before = self.get().await?;
        let bare = remove_sidecar(&before, template_of(&before))?;
        Ok(TemplateChange {
            after: self.dry_run_template(&before, bare).await?,
            before,
            old_pod_uids: Vec::new(),
            settings: Settings::default(),
        })
    }

    /// The settings of the sidecar that a new pod gets now, from its template or from the webhook.
    async fn earlier_settings(&self, workload: &StoredWorkload) -> Settings {
        if let Some(settings) = Settings::read(workload.template()) {
            return settings;
        }
        let pod = workload.pod_from(workload.template());
        if let Ok(admitted) = admission::dry_run(self.client, self.namespace, &pod).await
            && let Some(settings) = Settings::read(&admitted.object)
        {
            return settings;
        }
        if !self.may_ask_webhook(workload).await {
            return Settings::default();
        }
        // The webhook may be down, or the user may lack the right to create pods. A running pod is
        // the next best witness.
        let pods = self.pods().await.unwrap_or_default();
        let running = pods.iter().find_map(|pod| Settings::read(pod.json()));
        running.unwrap_or_default()
    }

    /// Whether the template or its namespace asks for a sidecar, or that cannot be told.
    async fn may_ask_webhook(&self, workload: &StoredWorkload) -> bool {
        if let Ok(Some(choice)) = pod::wants_sidecar(workload.template()) {
            return choice;
        }
        let namespaces = JsonApi::of::<Namespace>(self.client, None);
        match namespaces.get(self.namespace).await {
            Ok(namespace) => matches!(pod::wants_sidecar(&namespace), Ok(Some(true))),
            Err(_) => true,
        }
    }
}

/// The value of the template's annotation `kube-hush/NAME`.
fn annotation<'a>(workload: &'a StoredWorkload, name: &str) -> Option<&'a str> {
    let annotations = &workload.template()["metadata"]["annotations"];
    annotations[format!("kube-hush/{name}")].as_str()
}

/// Reports the parts of `change` that would have no effect.
fn check_change(
    workload: &StoredWorkload,
    earlier: &Settings,
    change: &SettingsChange,
    findings: &mut SubjectFindings<'_>,
) {
    for (name, value) in &change.set {
        if let Some(annotated) = annotation(workload, name)
            && !annotated.trim().eq_ignore_ascii_case(value.trim())
        {
            let what = format!("its annotation kube-hush/{name}: {annotated} overrides {value}");
            let remedy = "change or remove the annotation in its pod template";
            // Whoever asks to observe must never get a sidecar that enforces.
            if name == "mode" {
                findings.problem(what, remedy);
            } else {
                findings.note(what, remedy);
            }
        }
    }
    for name in change.unset.iter().filter(|name| !earlier.contains(name)) {
        findings.note(
            format!("it has no setting {name} to unset"),
            "check the spelling, and the annotations in its pod template",
        );
    }
}

/// Returns the template with the sidecar, set up so that the workload's next deployment cannot
/// undo only a part of that. Returns `None` if the template cannot have the sidecar.
fn inject(
    workload: &StoredWorkload,
    injector: &Injector,
    surroundings: &AdmissionContext,
    findings: &mut SubjectFindings<'_>,
) -> Option<Value> {
    let injected = admission::inject_into(workload, injector, surroundings, findings)?;
    let applier = workload.object.as_ref().and_then(ownership::applier);
    if applier.is_some() || !pod::has_replaced_fields(&injected) {
        return Some(injected);
    }

    // A client-side apply would restore the variables or mounts that the sidecar replaced, and
    // leave its other changes.
    let what = "its next deployment would undo half of the wiring `env`";
    let injector = injector.with_default("wiring", "kubeconfig");
    let injected = admission::inject_into(workload, &injector, surroundings, findings);
    if injected.as_ref().is_some_and(pod::has_replaced_fields) {
        findings.problem(what, "inject the manifests that it is deployed from");
    } else {
        findings.note(
            format!("{what}, so it gets only KUBECONFIG"),
            "if it bypasses the sidecar, inject its manifests",
        );
    }
    injected
}
