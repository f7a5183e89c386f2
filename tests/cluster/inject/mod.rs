//! Getting the sidecar into pods, by every route. `tests/e2e/node/` runs the pods that result.

mod busy_apiserver;
mod chart;
mod check;
mod command_line;
mod fitting;
mod helm;
mod releases;
mod risky_wirings;
mod shipped_files;
mod support;
mod try_inject;
mod webhook;
mod webhook_certificates;
