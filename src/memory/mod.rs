//! Bounds the memory that requests and replies take while they pass through the proxy.
//!
//! Each open request has a minimum allowance, which is enough to finish with: the narrowest HTTP/2
//! window, one chunk on its way in each direction, and up to [`UNCHARGED_BYTES`] bytes of anything that is
//! buffered. All beyond that is a [`Charge`] on one budget, for as long as it is kept. A request
//! that is refused a charge goes on within its allowance: slower, or unexamined.
//!
//! **No deadlock.** Nothing waits for the budget, since a charge is granted or refused at once. The
//! only wait is in [`Backpressure`], where a body waits for its own reader to take its own last
//! chunk, as it would without a proxy. So no request waits for another, and there is no cycle.
//!
//! Start with `budget.rs`.

mod backpressure;
mod budget;
mod capped_io;

pub use backpressure::Backpressure;
pub use budget::{Charge, MemoryUse, SHARED_WINDOW_BYTES, UNCHARGED_BYTES, scratch_limit};
pub use capped_io::CappedIo;
