//! Restarts the program at once after a crash.
//!
//! A task that died alone could leave a proof that nothing watches, so any panic ends its whole
//! process. But a container that exits meets the kubelet's back-off, which outlasts a lease. So
//! `proxy`, `run` and `webhook` are two processes of the same program:
//!
//! ```text
//! kube-hush proxy FLAGS                the supervisor: passes on signals, restarts the worker
//! └─ kube-hush worker proxy FLAGS      the worker: does all the serving
//! ```
//!
//! Invariants:
//!
//! - The supervisor has one thread, no async runtime and no timer. It sleeps until a signal comes.
//! - There is one worker at a time, and it exits when the supervisor has gone.
//! - A new worker has the same ports and the same cluster as the last one, and none of its memory.
//! - The worker finds its own hang, and exits. A paused process therefore never looks hung.
//! - After SIGTERM or SIGINT has been passed on, no worker is started again.
//!
//! Start reading at [`supervise`] in `parent.rs`, and then at [`Worker::attach`] in `worker.rs`.

mod crash;
mod hang;
mod launch;
mod messages;
mod parent;
mod signals;
#[cfg(test)]
mod tests;
mod worker;

pub use launch::Role;
pub use messages::{Handover, PinnedCluster, Port};
pub use parent::{Supervisor, WorkerState, supervise};
pub use signals::{ReceivedSignal, Signals, shell_exit_code};
pub use worker::{Worker, retry_while_held};
