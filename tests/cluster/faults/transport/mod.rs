mod connections;
mod errors;
mod process;
mod rotation;
mod routes;
mod silence;
mod unreachable;
mod upgrades;
