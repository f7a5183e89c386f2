//! kube-hush keeps a Kubernetes operator's no-op writes away from the apiserver.

mod api;
mod cli;
mod engine;
mod estimate;
mod fleet;
mod inject;
mod listener;
mod memory;
mod pki;
mod proxy;
#[cfg(test)]
mod seeded;
mod telemetry;
mod terminal;
mod throttle;
mod upstream;
mod watch;

fn main() -> std::process::ExitCode {
    cli::main()
}
