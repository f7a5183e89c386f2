//! Why `--stretch-leases` makes no second leader.
//!
//! Let D be the Lease's duration as the operator asks for it, and S the flag, at most eight times D.
//!
//! 1. Only an [`election`] is stretched. One renewal is forwarded with the duration D + S, and an
//!    annotation that keeps D. The operator is shown neither.
//! 2. For S after **sending** that, renewals are answered locally ([`stretch`]).
//! 3. Each such answer waits for a health check, which covers etcd, on the connection of an own
//!    watch of the Lease. If that fails or is slow, the renewal is forwarded as it is.
//! 4. Any other write is forwarded, and ends the answers. So does any sign of another writer.
//! 5. When renewals stop, or the proxy does, the answers end and the Lease is **handed back** with
//!    D, so that a successor need not wait for S ([`hand_back`]).
//! 6. A takeover of a stretched Lease that is still valid gets a 409 ([`guard`]).
//!
//! # The argument
//!
//! The leader last hears of a success before send + S, and then stops as soon as it would directly,
//! which is meant to be within D. A rival first sees the stretched record after it was sent, and
//! waits D + S from then. A hand-back is sent after the last answer, so a rival that sees it waits D
//! from a later time than it would directly. No two clocks are compared.
//!
//! If someone deletes or seizes the Lease, the watch says so before the next answer. If the leader
//! is cut off, or etcd is away for a restore, rule 3 fails at the renewal that would fail directly.
//!
//! `docs/savings.md` lists what this assumes of the rivals and the cluster.

pub mod election;
pub mod guard;
pub mod hand_back;
pub mod request;
pub mod stretch;
