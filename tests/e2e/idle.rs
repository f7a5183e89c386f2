//! What is left of each operator at idle.
