//! Every decision on which safety rests. Each is a pure function of what it is told. The rest of
//! the engine gathers those facts, and carries out the outcomes.
//!
//! # When a write is answered locally
//!
//! The proxy predicts nothing. It repeats what the apiserver has shown, and in any doubt it forwards.
//!
//! 1. **A proof comes from a forward.** A write is forwarded, and the object after it is compared
//!    with the object before it. If they are the same, the request and its reply are kept as a
//!    **proof** ([`prove`]).
//! 2. **A proof is about one state of one object.** Whatever shows another state ends it. Every reply
//!    and event is recorded before the operator gets it, so no answer contradicts what the operator
//!    has seen ([`object`]).
//! 3. **An own watch reports what does not pass through.** That is a watch which the proxy opens for
//!    itself. Its silence counts only while it is **synced** ([`sync`]), and each answer first waits
//!    for it ([`lag`]).
//! 4. **What no watch shows is looked for.** Traffic that hints at a changed role, webhook or
//!    encryption key ends proofs at once ([`invalidation`]). Otherwise a check finds the change
//!    within `--verify-interval` ([`verification`]).
//! 5. **Forgetting a proof is always safe.** A request without one is forwarded.
//!
//! [`eligibility`] says which requests can get a proof, and [`answer::check`] when one may be used.
//! Read those first, and then the files above. [`leases`] has the argument for Leases.
//!
//! # What remains
//!
//! A write that would have changed something can still be answered, if the operator did not learn of
//! the need through the proxy and one of these holds. The operator then gets a success, and nothing is
//! stored. The proxy never resends, so the write is lost unless the operator repeats it.
//!
//! | Cause | Wrong answers can continue for |
//! |---|---|
//! | The event of someone else's write is slow inside the apiserver or a gateway | That delay |
//! | The own watch hangs, or admission or storage has changed with no hint | `--verify-interval` |
//! | Admission has begun to pick out this one object | `--max-age` |
//! | The object may not be watched, and `--max-stale` or `--preset quiet` is on | `--max-stale` |
//!
//! # All the rules
//!
//! | Question | File |
//! |---|---|
//! | Is the caller the operator? | [`caller`] |
//! | What can this request change? | [`request`] |
//! | May it ever be answered? | [`eligibility`] |
//! | Is it the same request as before? | [`fingerprint`] |
//! | What does a reply say about its object? | [`evidence`] |
//! | Has a forward proved anything? | [`prove`], and [`proof`] for what is kept |
//! | What may change under a proof? | [`tolerance`] |
//! | What ends a proof? | [`object`], [`view`], [`relayed_list`], [`aliases`], [`definitions`] |
//! | Was a reply overtaken, and how long does it last? | [`freshness`] |
//! | Can the own watch be trusted? | [`sync`], [`relist`], [`lag`] |
//! | Has etcd been restored? | [`restore`] |
//! | Have rights, admission or storage changed? | [`invalidation`], [`verification`], [`cadence`] |
//! | Is a write or a GET answered? | [`answer`] |
//! | Is a list or discovery replayed? | [`reads`] |
//! | Does a watch that reconnects join one that is still open? | [`watch_reuse`] |
//! | Is a Lease's renewal answered? | [`leases`] |
//! | Is an event held, or a retry delayed? | [`floods`] |
//!
//! Three things that these rules rest on are elsewhere, since they read bytes or sockets: when two
//! objects have the same state (`api/object/digest.rs`), when a pong shows that a connection is
//! drained (`upstream/pool/ping.rs`), and which tokens have the proxy's identity
//! (`upstream/credentials/`).

pub mod aliases;
pub mod answer;
pub mod cadence;
pub mod caller;
pub mod definitions;
pub mod eligibility;
pub mod evidence;
pub mod fingerprint;
pub mod floods;
pub mod freshness;
pub mod invalidation;
pub mod lag;
pub mod leases;
pub mod object;
pub mod proof;
pub mod prove;
pub mod reads;
pub mod relayed_list;
pub mod relist;
pub mod request;
pub mod restore;
pub mod sync;
pub mod tolerance;
pub mod verification;
pub mod view;
pub mod watch_reuse;
