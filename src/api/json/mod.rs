//! Reading JSON in place, without building a tree.

mod canonical;
mod layout;
mod members;
mod scan;

pub use canonical::canonical;
pub use layout::{compact, indent};
pub use members::{Members, each_element, elements, string};
pub use scan::{Scanner, value};
