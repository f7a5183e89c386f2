//! What counts as a flood, and how far `--calm` slows it.
//!
//! A flood is made of real writes and real errors, so no request of it can be answered locally.
//! `--calm` only delays: it drops no write, and makes up no reply but a 410 for a watch whose
//! held events it no longer knows.
//!
//! | Flood | Known by | Slowed by |
//! |---|---|---|
//! | A **loop** | A long [`run`] of writes to one object, which change the same fields ([`repeat`]) | Holding the event of each write, its **echo** |
//! | A **fight** | The same, by turns with another writer's change | Holding that change too |
//! | A **retry storm** | One request that keeps failing in one way | Spacing out its tries ([`retry`]) |
//! | A **pile-up** | Creates less deletes ([`pile`]) | Nothing |
//!
//! [`hold`] says how long an event is held, and when the proxy lets go. `engine/floods/queue.rs`
//! says why no held event is lost.

pub mod hold;
pub mod pile;
pub mod repeat;
pub mod retry;
pub mod run;
