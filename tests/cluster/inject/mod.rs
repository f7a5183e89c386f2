//! Getting the sidecar into pods, by every route, and running the pods that result.

mod command_line;
mod helm;
mod in_a_pod;
mod kubelet;
mod shipped_files;
mod support;
mod volumes;
mod webhook;
mod webhook_certificates;
