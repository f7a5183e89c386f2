//! Two replicas that elect a leader.
