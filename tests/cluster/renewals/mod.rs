//! Watch renewals, and watches over WebSocket.
