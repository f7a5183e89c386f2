//! A fault may cost savings. It may never cost a write, a leader lease or the pod's memory.

mod lifecycle;
mod limits;
pub mod support;
mod transport;
