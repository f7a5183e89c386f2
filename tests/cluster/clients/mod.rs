//! Real clients, pointed at the proxy by its kubeconfig and nothing else.

mod controller_manager;
mod helm;
mod kubectl;
mod python;

use std::process::Command;

use testbed::{Fixture, Proxy, Tool};

/// Keeps the tool's caches in the test's directory.
async fn client_command(tool: Tool, t: &Fixture, proxy: &Proxy) -> Command {
    let mut command = tool.command().await;
    command
        .env("KUBECONFIG", proxy.kubeconfig_path())
        .env("HOME", t.dir.path())
        .current_dir(t.dir.path());
    for variable in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
        command.env_remove(variable);
    }
    command
}

/// How many writes to `resource` the audit log has from the proxy's callers.
fn writes_to(t: &Fixture, resource: &str) -> usize {
    let forwarded = t.forwarded().into_iter();
    forwarded
        .filter(|record| record.is_write() && record.object.resource == resource)
        .count()
}
