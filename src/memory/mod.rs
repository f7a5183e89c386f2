//! The bound on what traffic keeps in memory.
//!
//! Each open request has a floor, which is enough to finish with: the narrowest window, one piece
//! on its way in each direction, and up to [`SMALL`] bytes of anything that is held. All beyond that
//! is a [`Charge`] on one budget, for as long as it is held. A request that is refused a charge
//! goes on at its floor: slower, or unexamined.
//!
//! **No deadlock.** Nothing waits for the budget, since a charge is granted or refused at once. The
//! only wait is in [`Backpressure`], where a stream waits for its own reader to take its own last piece,
//! as it would without a proxy. So no request waits for another, and there is no cycle.

mod backpressure;
mod budget;
mod capped_io;

pub use backpressure::Backpressure;
pub use budget::{Charge, SMALL, Use, room_for_a_step};
pub use capped_io::CappedIo;
