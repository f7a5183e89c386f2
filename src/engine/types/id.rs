//! Numbers that name requests, connections and watches.

/// One of the proxy's own requests, or a stream that watches can join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// An HTTP/2 connection to the apiserver. Only equality matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub usize);

/// One of the proxy's own watches. It keeps its id when it resumes with a new request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchId(pub u64);

/// Who the proxy is to the apiserver. The number changes whenever that may have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Identity(pub u64);
