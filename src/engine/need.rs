//! What the ledger asks of the planner.

use super::key::ObjectKey;
use crate::api::media::Encoding;

/// An object that a repeated request needs watched.
#[derive(Clone, Debug)]
pub struct Need {
    pub key: ObjectKey,
    pub flavor: Flavor,
    /// A watch of another flavor does not do.
    pub is_picky: bool,
}

/// The API version and the encoding that a watch asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flavor {
    pub version: String,
    pub encoding: Encoding,
}
