//! The test bed's own promises, on which every other test rests.

mod control_plane;
mod install;
mod relays;
