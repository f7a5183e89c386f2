//! kube-hush keeps a Kubernetes operator's no-op writes away from the apiserver.
#![allow(dead_code, unused_imports)]

mod api;
mod cli;
mod inject;
mod listener;
mod pki;

fn main() -> std::process::ExitCode {
    cli::main()
}
