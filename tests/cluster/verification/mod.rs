//! Changes that send the proxy no event in time: keys, rights, admission, lag and hung watches.
//!
//! A test of "at once" runs on default flags, where the verify interval cannot help. A test of the
//! bound shortens the interval, lets it pass, and asserts on the very next request. Where only one
//! of several objects is affected, the others are sent first, so that a check of one object for all
//! does not pass by luck.

mod admission;
mod dropped_fields;
mod hung_watches;
mod lag;
mod restores;
mod rewrites;
mod rights;
mod second_group;
mod support;
