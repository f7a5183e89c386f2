//! Replayed lists and documents.
