//! `--stretch-leases`.
