//! What a sidecar container's arguments say about the writes that it saves.

use serde_json::Value;

use crate::{
    api::resource::{Resource, ResourcePattern},
    inject::pod::list,
};

/// Whether `--max-stale` is on, with which the sidecar saves writes to what it may not watch.
pub fn has_max_stale(sidecar: &Value) -> bool {
    match value_after(sidecar, "--max-stale=") {
        Some(age) => is_positive(age),
        // A preset turns it on, unless the flag says otherwise.
        None => value_after(sidecar, "--preset=").is_some(),
    }
}

/// Whether `--stretch-leases` is given.
pub fn stretches_leases(sidecar: &Value) -> bool {
    value_after(sidecar, "--stretch-leases=").is_some_and(is_positive)
}

fn is_positive(duration: &str) -> bool {
    humantime::parse_duration(duration).is_ok_and(|duration| !duration.is_zero())
}

/// Whether `--exclude` tells the sidecar to leave `resource` alone.
pub fn excludes(sidecar: &Value, resource: Resource<'_>) -> bool {
    let Some(patterns) = value_after(sidecar, "--exclude=") else {
        return false;
    };
    patterns
        .split(',')
        .filter_map(|pattern| pattern.parse::<ResourcePattern>().ok())
        .any(|pattern| pattern.matches(resource))
}

/// The rest of the first argument that starts with `prefix`.
fn value_after<'a>(sidecar: &'a Value, prefix: &str) -> Option<&'a str> {
    list(&sidecar["args"])
        .iter()
        .filter_map(Value::as_str)
        .find_map(|argument| argument.strip_prefix(prefix))
}
