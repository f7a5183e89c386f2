//! The metrics that are made afresh for each scrape, from the tally and the engine.

use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result};

use super::register::{register, register_counter, register_counters, register_gauge};
use crate::{
    api::route::Verb,
    engine::{Engine, FloodKind, Reason, Usage, WatchState},
    report::{Amount, Counts, Tally},
};

/// Makes a registry that holds the present values of these metrics.
pub fn registry(tally: &Tally, engine: &Engine) -> Result<Registry> {
    let registry = Registry::new();
    for outcome in RequestOutcome::ALL {
        add_outcome_by_resource(&registry, tally, outcome)?;
    }
    add_outcomes_by_class(&registry, tally)?;
    add_forwards_by_reason(&registry, tally)?;
    add_mismatches_and_coalesced_events(&registry, tally)?;
    register_counter(
        &registry,
        "kube_hush_compared_answers_total",
        "Answers that observe mode has compared with the apiserver's, right or wrong.",
    )?
    .inc_by(engine.compared_answers());
    add_watches(&registry, engine)?;
    add_floods(&registry, engine)?;
    add_memory_usage(&registry, engine.usage())?;
    Ok(registry)
}

/// Which of a [`Counts`]' amounts a metric shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RequestOutcome {
    Saved,
    Saveable,
    Forwarded,
    Own,
}

impl RequestOutcome {
    const ALL: [Self; 4] = [Self::Saved, Self::Saveable, Self::Forwarded, Self::Own];

    /// The word in a metric's name, and the value of the label `outcome`.
    fn label(self) -> &'static str {
        match self {
            Self::Saved => "saved",
            Self::Saveable => "saveable",
            Self::Forwarded => "forwarded",
            Self::Own => "own",
        }
    }

    /// The words that follow "requests" in a metric's help.
    fn description(self) -> &'static str {
        match self {
            Self::Saved => "answered locally",
            Self::Saveable => "that --mode enforce would have answered locally",
            Self::Forwarded => "sent on to the apiserver",
            Self::Own => "that the proxy made for itself",
        }
    }

    fn amount(self, counts: &Counts) -> Amount {
        match self {
            Self::Saved => counts.saved,
            Self::Saveable => counts.saveable,
            Self::Forwarded => counts.forwarded,
            Self::Own => counts.own,
        }
    }
}

/// Adds `kube_hush_OUTCOME_audit_bytes_total` and `kube_hush_OUTCOME_requests_total`.
fn add_outcome_by_resource(
    registry: &Registry,
    tally: &Tally,
    outcome: RequestOutcome,
) -> Result<()> {
    const LABELS: &[&str] = &["verb", "group", "resource"];
    let word = outcome.label();
    let description = outcome.description();

    let audit_bytes = register_counters(
        registry,
        &format!("kube_hush_{word}_audit_bytes_total"),
        &format!("Estimated audit log of the requests {description}."),
        LABELS,
    )?;
    fill_by_resource(&audit_bytes, tally, outcome, |amount| amount.audit_bytes);

    // The count of forwards has the reason as a further label: see `add_forwards_by_reason`.
    if outcome != RequestOutcome::Forwarded {
        let requests = register_counters(
            registry,
            &format!("kube_hush_{word}_requests_total"),
            &format!("Requests {description}."),
            LABELS,
        )?;
        fill_by_resource(&requests, tally, outcome, |amount| amount.requests);
    }
    Ok(())
}

/// Gives `metric` a series for each verb and resource that has had a request with `outcome`.
fn fill_by_resource(
    metric: &IntCounterVec,
    tally: &Tally,
    outcome: RequestOutcome,
    value: fn(Amount) -> u64,
) {
    for row in tally.rows() {
        let resource = row.resource();
        for (verb, counts) in &row.verbs {
            let amount = outcome.amount(counts);
            // Two more series are shown while they are zero. The row of no resource is always there,
            // so it makes the metric exist. A write is forwarded before it is saved, so Prometheus
            // can see its savings start from zero.
            let is_shown_at_zero =
                resource.plural.is_empty() || (outcome == RequestOutcome::Saved && verb.is_write());
            if amount.requests > 0 || is_shown_at_zero {
                let labels = [verb.as_str(), resource.group, resource.plural];
                metric.with_label_values(&labels).inc_by(value(amount));
            }
        }
    }
}

fn add_outcomes_by_class(registry: &Registry, tally: &Tally) -> Result<()> {
    let requests = register_counters(
        registry,
        "kube_hush_class_requests_total",
        "Requests by class, and what became of them.",
        &["class", "outcome"],
    )?;
    let audit_bytes = register_counters(
        registry,
        "kube_hush_class_audit_bytes_total",
        "Estimated audit log of those requests.",
        &["class", "outcome"],
    )?;
    for (class, counts) in tally.classes() {
        for outcome in RequestOutcome::ALL {
            let labels = [class.label(), outcome.label()];
            let amount = outcome.amount(counts);
            requests.with_label_values(&labels).inc_by(amount.requests);
            audit_bytes
                .with_label_values(&labels)
                .inc_by(amount.audit_bytes);
        }
    }
    Ok(())
}

fn add_forwards_by_reason(registry: &Registry, tally: &Tally) -> Result<()> {
    let forwards = register_counters(
        registry,
        "kube_hush_forwarded_requests_total",
        "Requests sent on to the apiserver.",
        &["verb", "group", "resource", "reason"],
    )?;
    // This series makes the metric exist before the first forward.
    forwards.with_label_values(&[Verb::Get.as_str(), "", "", Reason::NonResource.label()]);
    for row in tally.rows() {
        let resource = row.resource();
        for (verb, counts) in &row.verbs {
            for (reason, count) in counts.reasons() {
                let labels = [
                    verb.as_str(),
                    resource.group,
                    resource.plural,
                    reason.label(),
                ];
                forwards.with_label_values(&labels).inc_by(count);
            }
        }
    }
    Ok(())
}

fn add_mismatches_and_coalesced_events(registry: &Registry, tally: &Tally) -> Result<()> {
    let mismatches = register_counters(
        registry,
        "kube_hush_mismatches_total",
        "Answers in --mode observe that differed from the apiserver's.",
        &["group", "resource"],
    )?;
    let coalesced = register_counters(
        registry,
        "kube_hush_coalesced_events_total",
        "Relayed MODIFIED events that a later one replaced.",
        &["group", "resource"],
    )?;
    for row in tally.rows() {
        let labels = [row.resource().group, row.resource().plural];
        mismatches.with_label_values(&labels).inc_by(row.mismatches);
        coalesced
            .with_label_values(&labels)
            .inc_by(row.coalesced_events);
    }
    Ok(())
}

fn add_watches(registry: &Registry, engine: &Engine) -> Result<()> {
    let watches = Opts::new("kube_hush_watches", "The proxy's own watches.");
    let watches = register(registry, IntGaugeVec::new(watches, &["state"])?)?;
    for (state, label) in [
        (WatchState::Starting, "starting"),
        (WatchState::Running, "running"),
        (WatchState::Down, "down"),
        (WatchState::Forbidden, "forbidden"),
    ] {
        watches
            .with_label_values(&[label])
            .set(engine.watches(state) as i64);
    }
    Ok(())
}

/// A flood's object and resource are no labels, so that there is a fixed number of series.
fn add_floods(registry: &Registry, engine: &Engine) -> Result<()> {
    let rate = Opts::new(
        "kube_hush_flood_requests_per_second",
        "Requests of floods that have lately reached the apiserver.",
    );
    let rate = register(registry, GaugeVec::new(rate, &["kind"])?)?;
    let objects = Opts::new(
        "kube_hush_flood_objects",
        "Objects or collections that are flooded.",
    );
    let objects = register(registry, IntGaugeVec::new(objects, &["kind"])?)?;
    for kind in FloodKind::ALL {
        rate.with_label_values(&[kind.label()]);
        objects.with_label_values(&[kind.label()]);
    }
    for flood in engine.find_floods() {
        rate.with_label_values(&[flood.kind.label()])
            .add(flood.per_second);
        objects.with_label_values(&[flood.kind.label()]).inc();
    }

    let calmed = register_counters(
        registry,
        "kube_hush_calmed_total",
        "What --calm has slowed, or in observe mode would have.",
        &["what"],
    )?;
    let counts = engine.calm_counts();
    calmed
        .with_label_values(&["held_event"])
        .inc_by(counts.held_events);
    calmed
        .with_label_values(&["delayed_request"])
        .inc_by(counts.delayed_requests);
    Ok(())
}

/// Adds the metrics of the engine's store, which their names call the ledger.
fn add_memory_usage(registry: &Registry, usage: Usage) -> Result<()> {
    register_gauge(
        registry,
        "kube_hush_ledger_objects",
        "Objects that the ledger tracks.",
    )?
    .set(usage.objects as i64);
    register_gauge(
        registry,
        "kube_hush_ledger_bytes",
        "Memory that the ledger holds.",
    )?
    .set(usage.bytes as i64);
    register_counter(
        registry,
        "kube_hush_ledger_evictions_total",
        "Objects dropped to stay within --max-memory.",
    )?
    .inc_by(usage.evictions);
    register_counter(
        registry,
        "kube_hush_ledger_forgotten_requests_total",
        "Records of single requests dropped to stay within --max-memory.",
    )?
    .inc_by(usage.forgotten_requests);
    Ok(())
}
