//! Why `--stretch-leases` makes no second leader, under the assumptions at the end.
//!
//! Let D be the Lease's duration as the operator asks for it, and S the flag, at most eight times D.
//!
//! 1. Only an [`election`] is stretched. One renewal is forwarded with the duration D + S, and an
//!    annotation that keeps D. Both are taken out of the replies to the operator. A list or a watch
//!    of Leases still shows them.
//! 2. For S after **sending** that, renewals are answered locally ([`stretch`]).
//! 3. Each such answer waits for a 200 from `/healthz`, which covers etcd, on the connection of an
//!    own watch of the Lease. Without that, the renewal is forwarded as it is.
//! 4. Any other write is forwarded, and ends the answers. So does any sign of another writer.
//! 5. When renewals stop, or the proxy does, the answers end and the Lease is **handed back** with
//!    D, so that a successor need not wait for S ([`hand_back`]).
//! 6. A takeover of a stretched Lease that is still valid gets a 409 from the rival's own sidecar, if
//!    that enforces `--stretch-leases` too ([`guard`]).
//!
//! # The argument
//!
//! The leader's last success comes before send + S, so it stops leading by send + S + D. A rival
//! first sees the stretched record after it was sent, and waits D + S from then. A hand-back is sent
//! after the last answer, so a rival that sees it waits D from a later time than it would without
//! the proxy. Only when the leader's writes have failed for D, so that it has given up, does the
//! hand-back also clear the holder. No two clocks are compared.
//!
//! If someone deletes or seizes the Lease, the answers end when the watch delivers that. If the leader
//! is cut off, or etcd is away for a restore, step 3 fails at the renewal that would fail without
//! the proxy, unless the apiserver still repeats etcd's last result.
//!
//! # What it assumes
//!
//! - The leader stops within D of its last success, as every election assumes.
//! - Over one stretch, its clock falls behind a rival's by less than the leader's margin to D.
//! - Each rival waits for the stored duration, as client-go has since 1.27. Or else it has the guard
//!   and names the version that it read, and the guard can tell that the Lease is stretched: it is
//!   small enough to be examined, and still had the annotation when this process first read it.
//! - A restore keeps etcd away for longer than D.
//! - Whatever stops the leader's writes also fails `/healthz`, within that margin. With default flags,
//!   the apiserver repeats etcd's last result for 3 s at most, and the check's own time adds to that.
//! - The own watch delivers a deletion or a seizure before the next renewal.

pub mod election;
pub mod guard;
pub mod hand_back;
pub mod request;
pub mod stretch;
