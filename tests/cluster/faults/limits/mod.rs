mod bodies;
mod concurrency;
mod headers;
mod memory;
