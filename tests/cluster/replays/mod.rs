//! `--cache-lists`, `--max-stale` and immutable URLs.
