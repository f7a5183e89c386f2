//! kubectl's flags for choosing a kubeconfig's context, and a user to impersonate.

use clap::Args;

use crate::upstream::Cluster;

/// The flags that every command with a cluster takes, but for the webhook.
#[derive(Args)]
pub struct ContextFlags {
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// Impersonate this user
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,

    /// With --as, impersonate this group too (repeatable)
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,

    /// With --as, impersonate this UID too
    #[arg(long, value_name = "UID", requires = "as_user")]
    as_uid: Option<String>,
}

impl ContextFlags {
    /// Applies `--as` and its companions to `cluster`.
    pub fn impersonate(&self, cluster: &mut Cluster) {
        if let Some(user) = &self.as_user {
            cluster.impersonate(user, &self.as_group, self.as_uid.as_deref());
        }
    }

    /// Each flag that was given, with its value.
    pub fn given(&self) -> Vec<(&'static str, &str)> {
        let mut given = Vec::new();
        for (flag, values) in [
            ("--context", self.context.as_slice()),
            ("--as", self.as_user.as_slice()),
            ("--as-group", self.as_group.as_slice()),
            ("--as-uid", self.as_uid.as_slice()),
        ] {
            given.extend(values.iter().map(|value| (flag, value.as_str())));
        }
        given
    }
}
