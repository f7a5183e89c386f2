//! Why a request was forwarded, with its label in metrics and its explanation in the report.

macro_rules! reasons {
    ($($name:ident = $label:literal: $explanation:literal,)*) => {
        /// Why a request was not answered locally.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Reason {
            $(#[doc = $explanation] $name,)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Its name in metrics and in the report.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$name => $label,)*
                }
            }

            /// What the report says about it.
            pub fn explanation(self) -> &'static str {
                match self {
                    $(Self::$name => $explanation,)*
                }
            }
        }
    };
}

reasons! {
    NonResource = "non_resource": "not a request on an object",
    Read = "read": "a read of one object",
    List = "list": "a list that is not replayed",
    Watch = "watch": "a watch that no open one can serve",
    AlwaysForwarded = "always_forwarded": "this kind of request matters even when it changes nothing",
    Rewrite = "rewrite": "it writes a Secret or ConfigMap back unchanged, which is how keys are rotated",
    Stretched = "stretched": "one renewal of a Lease stands for those that --stretch-leases answers",
    Excluded = "excluded": "its resource is named in --exclude",
    NoCache = "no_cache": "it carries Cache-Control: no-cache",
    OtherCaller = "other_caller": "it comes from another identity than the proxy's",
    Unexamined = "unexamined": "its body is too large, malformed, or in an unknown encoding",
    OverBudget = "over_budget": "the buffer budget had no room for its body or its reply: too many large ones at once",
    New = "new": "it differs from earlier requests",
    Infrequent = "infrequent": "repeats less often than --max-age",
    Failing = "failing": "its last reply was an error, or showed no ordered version",
    Deleting = "deleting": "the object is being deleted",
    Unproven = "unproven": "the apiserver has not shown yet that it changes nothing",
    Changed = "changed": "the object has changed since the request was last sent",
    Outdated = "outdated": "the operator has been shown a change since this read was last forwarded",
    Expired = "expired": "its proof has reached --max-age or --max-stale",
    Verifying = "verifying": "--verify-interval is over, so it checks that rights, admission and storage are unchanged",
    Invalidated = "invalidated": "a refusal, a lost connection or a changed webhook or namespace has ended its proof",
    UnusualPause = "unusual_pause": "it came after a much longer pause than usual",
    Lagging = "lagging": "the proxy's watch is working through a backlog",
    InFlight = "in_flight": "another write to the object is in flight",
    OutcomeUnknown = "outcome_unknown": "a recent write to the object has an unknown outcome",
    NoWatch = "no_watch": "the proxy's watch is starting, catching up or down",
    WatchForbidden = "watch_forbidden": "the proxy has no right to list and watch the resource",
    Unwatchable = "unwatchable": "the resource has no watch with ordered versions",
    WatchCostly = "watch_costly": "a watch would cost the cluster more than it saves",
    WatchLimit = "watch_limit": "the proxy already has --max-watches watches",
    MemoryLimit = "memory_limit": "--max-memory leaves no room for its proof",
    Unhealthy = "unhealthy": "the apiserver has not passed a recent health check",
    Observed = "observed": "--mode enforce would have answered it locally",
}
