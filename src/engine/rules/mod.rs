//! Every decision on which safety rests. Each is a pure function of what it is told. The rest of
//! the engine gathers those facts, and carries out the outcomes.
//!
//! # Why no write that matters is swallowed
//!
//! The proxy predicts nothing. It repeats what the apiserver has shown, and in any doubt it forwards.
//!
//! 1. **A proof comes from a forward.** A write is forwarded, and the object after it is compared
//!    with the object before it. If they are the same, the request and its reply are kept as a
//!    **proof** ([`prove`]).
//! 2. **A proof is about one state of one object.** Whatever shows another state ends it. All that
//!    passes through is taken in before the operator gets it, so no answer contradicts what the
//!    operator has seen ([`object`]).
//! 3. **An own watch reports what does not pass through.** Its silence counts only while it is
//!    **synced** ([`sync`]), and each answer first waits for it ([`lag`]).
//! 4. **What no watch shows is looked for.** A sign of a new role, webhook or key ends proofs at
//!    once ([`invalidation`]). Without a sign, a check finds it within `--verify-interval`
//!    ([`verification`]).
//! 5. **Forgetting is always safe.** A request without a proof is forwarded.
//!
//! [`answer::check`] has all the conditions of a local answer in one function. Read that first, and
//! then the five files above. [`leases`] has the argument for Leases.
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
//! | Does a watch join an open one? | [`watch_reuse`] |
//! | Is a Lease's renewal answered? | [`leases`] |
//!
//! What makes two objects the same state is in `api/object/digest.rs`, since it reads their bytes.

pub mod aliases;
pub mod answer;
pub mod cadence;
pub mod caller;
pub mod definitions;
pub mod eligibility;
pub mod evidence;
pub mod fingerprint;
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
