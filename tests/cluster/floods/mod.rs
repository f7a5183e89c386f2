//! Floods on a real apiserver. `tests/e2e/floods` has those of a real operator.

mod loops;
mod storms;

use serde_json::Value;
use testbed::{Proxy, eventually_some};

/// The report's first flood, once it has one.
async fn flood(proxy: &Proxy) -> Value {
    let first = async || proxy.admin.get("/report").await["floods"].get(0).cloned();
    eventually_some("a flood in the report", first).await
}
