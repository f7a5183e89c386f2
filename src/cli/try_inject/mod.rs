//! `kube-hush try`: adding the sidecar to a running workload, or taking it out.
//!
//! It plans the change in a dry run, says what it is about to do, and only then writes.
//! `rollback.rs` undoes a trial that fails or is interrupted.

mod messages;
mod rollback;

use std::{process::ExitCode, time::Duration};

use anyhow::bail;
use clap::{Args, ValueEnum};
use messages::{Messages, say};

use super::{
    cluster::ClusterFlags,
    flags::{Mode, Preset},
    output::{Format, OutputFlags},
    sidecar::{self, SidecarFlags},
    values,
};
use crate::{
    client,
    cluster::{Findings, SettingsChange, TemplateChange, TryInject},
};

/// The time to press Ctrl-C after the warning that the workload will be down.
const DOWNTIME_PAUSE: Duration = Duration::from_secs(5);

/// The flags of `kube-hush try`.
#[derive(Args)]
#[command(
    mut_arg("all_namespaces", |flag| flag.hide(true)),
    mut_arg("workload", |argument| argument.required(true).help("The workload, such as deployment/my-operator")),
    mut_arg("image", |flag| flag.help("The sidecar's image [default: the one that it has]")),
    mut_arg("output", |flag| flag.help("With json or yaml, also print the changed workload")),
    after_help = "A sidecar that is already there keeps each setting that you do not name."
)]
pub struct TryFlags {
    #[command(flatten)]
    cluster: ClusterFlags,

    /// Whether the sidecar answers locally [default: as it does now, else enforce]
    #[arg(long, ignore_case = true, conflicts_with = "undo")]
    mode: Option<Mode>,

    /// Turn on several savings at once
    #[arg(long, ignore_case = true, conflicts_with = "undo")]
    preset: Option<Preset>,

    #[command(flatten)]
    sidecar: SidecarFlags,

    /// Give an earlier setting, such as preset, its default again (repeatable)
    #[arg(long, value_name = "NAME", conflicts_with = "undo")]
    unset: Vec<String>,

    /// Take the sidecar out instead
    #[arg(long)]
    undo: bool,

    /// Say what would change, and change nothing
    #[arg(
        long, value_name = "STRATEGY", num_args = 0..=1, require_equals = true,
        default_value = "none", default_missing_value = "server",
        hide_default_value = true, hide_possible_values = true,
    )]
    dry_run: DryRun,

    /// Undo the change if no pod has started with the sidecar by then; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = values::duration_or_zero)]
    timeout: Duration,

    #[command(flatten)]
    output: OutputFlags,
}

/// The values of kubectl's `--dry-run`. A plan needs the apiserver, so `client` means `server`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum DryRun {
    None,
    #[value(alias = "client")]
    Server,
}

/// Adds the sidecar and waits for a pod to run with it, or takes it out for `--undo`.
pub async fn main(flags: TryFlags) -> anyhow::Result<ExitCode> {
    let settings = flags.settings()?;
    let (cluster, selection) = flags.cluster.find()?;
    let (Some(workload), Some(namespace)) = (&selection.workload, &selection.namespace) else {
        bail!("name one workload, and its namespace with -n");
    };
    let client = client::connect(&cluster).await?;
    let target = TryInject::new(&client, namespace, workload)?;
    let messages = Messages {
        flags: &flags.cluster,
        workload,
        namespace,
    };
    messages.target(&cluster);

    let mut change = if flags.undo {
        target.plan_undo().await?
    } else {
        plan_injection(&target, &settings).await?
    };
    messages.plan(&change);

    if flags.dry_run == DryRun::Server {
        messages.dry_run(&change);
    } else {
        if change.causes_downtime() && !flags.timeout.is_zero() {
            say(&format!(
                "going on in {DOWNTIME_PAUSE:?}; Ctrl-C leaves it as it is"
            ));
            tokio::time::sleep(DOWNTIME_PAUSE).await;
        }
        if flags.undo {
            target.apply_undo(&mut change).await?;
            messages.undone(&change);
        } else {
            rollback::apply_or_revert(&target, &mut change, flags.timeout, &messages).await?;
            messages.injected(&change);
        }
    }
    let format = flags.output.format();
    if format != Format::Text {
        format.print(&change.workload())?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn plan_injection(
    target: &TryInject<'_>,
    settings: &SettingsChange,
) -> anyhow::Result<TemplateChange> {
    let injector = sidecar::injector_without_settings()?;
    let mut findings = Findings::default();
    let plan = target
        .plan_injection(&injector, settings, &mut findings)
        .await;
    // The findings explain a failure, so they are printed before it is returned.
    for finding in &findings.findings {
        eprintln!("{finding}");
    }
    Ok(plan?)
}

impl TryFlags {
    /// Gathers `--image`, `--set`, `--mode`, `--preset` and `--unset`, which must not contradict
    /// each other.
    fn settings(&self) -> anyhow::Result<SettingsChange> {
        let mut set = self.sidecar.settings();
        for (name, value) in [
            ("mode", self.mode.and_then(|it| it.to_possible_value())),
            ("preset", self.preset.and_then(|it| it.to_possible_value())),
        ] {
            if let Some(value) = value
                && let Some(other) = set.insert(name.into(), value.get_name().into())
                && !value.matches(&other, true)
            {
                bail!("--{name} and --set {name} differ; give only one");
            }
        }
        let mut unset = Vec::new();
        for name in &self.unset {
            let name = sidecar::without_prefix(name);
            if set.contains_key(name) {
                bail!("{name} is both set and unset; give only one");
            }
            unset.push(name.to_owned());
        }
        Ok(SettingsChange { set, unset })
    }
}
