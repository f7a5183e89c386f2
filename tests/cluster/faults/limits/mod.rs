mod bodies;
mod budget;
mod concurrency;
mod conversations;
mod headers;
mod memory;
mod overtaking;
mod trees;
