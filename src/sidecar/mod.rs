//! The running proxy: all the I/O around the engine.

pub mod driver;
pub mod proxy;
pub mod supervisor;
pub mod telemetry;
