//! Watches that join a stream.
