//! Checks the values of a pod's annotations, and turns them into the settings of its sidecar.

use std::{
    net::SocketAddr,
    path::{Component, Path},
};

use serde_json::Value;

use super::{
    admission::AdmissionContext,
    annotations::Annotations,
    names::{ACCOUNT_DIR, BINARY_DIR, SECRET_DIR},
    proxy_command::{CheckedFlags, ProxyCommand},
    refusal::Refusal,
    resources,
};

/// The proxy's flags whose value is a file that it reads.
const FILE_FLAGS: [&str; 3] = ["kubeconfig", "ca-cert", "ca-key"];

/// How a container is pointed at the sidecar: the value of `kube-hush/wiring`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    /// In both of the other ways.
    Both,
    /// By `KUBECONFIG`, and a mount of the kubeconfig that the proxy publishes.
    Kubeconfig,
    /// By `KUBERNETES_SERVICE_HOST` and its like, and the proxy's mirror of the service-account
    /// directory.
    Env,
}

impl Wiring {
    /// Whether the container gets `KUBECONFIG`.
    pub fn sets_kubeconfig(self) -> bool {
        matches!(self, Self::Both | Self::Kubeconfig)
    }

    /// Whether the container gets `KUBERNETES_SERVICE_HOST` and its like.
    pub fn sets_env(self) -> bool {
        matches!(self, Self::Both | Self::Env)
    }
}

/// The checked settings of one pod's sidecar.
pub struct Settings {
    /// The names of the containers to wire. `None` leaves the choice to `targets.rs`.
    pub containers: Option<Vec<String>>,
    pub wiring: Wiring,
    pub image: String,
    /// The name of a Secret to mount in the sidecar.
    pub secret: Option<String>,
    /// The `resources` field of the sidecar's container.
    pub resources: Value,
    /// The proxy's flags, each as `--NAME=VALUE`.
    pub arguments: Vec<String>,
    /// Where the proxy listens for the operator.
    pub listen: SocketAddr,
    /// Where the proxy serves metrics and probes.
    pub admin_listen: SocketAddr,
    /// Where the sidecar mounts its private volume.
    pub state_dir: String,
    /// Where the sidecar mounts the volume that it shares with the wired containers.
    pub publish_dir: String,
    /// Whether the proxy uses the pod's service account. False if it is given a kubeconfig.
    pub needs_token: bool,
}

impl Settings {
    /// Checks `annotations`, and fits the sidecar's resources to `pod` and its namespace.
    pub fn new(
        pod: &Value,
        annotations: &Annotations,
        proxy: &ProxyCommand,
        context: &AdmissionContext,
    ) -> Result<Self, Refusal> {
        let mut arguments = Vec::new();
        for flag in &proxy.flags {
            if let Some(value) = annotations.get(flag) {
                arguments.push(format!("--{flag}={value}"));
            }
        }
        let flags = (proxy.check)(&arguments).map_err(Refusal::BadFlags)?;
        check_addresses(&flags)?;
        check_files(annotations)?;
        check_directories(annotations)?;
        let resources = resources::fit(pod, context, annotations, flags.max_memory)?;
        if let Some(mib) = resources.lowered_max_memory_mib {
            arguments.push(format!("--max-memory={mib}MiB"));
        }
        Ok(Self {
            containers: annotations.get("containers").map(split_names),
            wiring: parse_wiring(annotations)?,
            image: parse_image(annotations.get_or_built_in("image"))?,
            secret: annotations.get("secret").map(parse_secret).transpose()?,
            resources: resources.field,
            arguments,
            listen: flags.listen,
            admin_listen: flags.admin_listen,
            state_dir: annotations.get_or_built_in("state-dir").to_owned(),
            publish_dir: annotations.get_or_built_in("publish-dir").to_owned(),
            needs_token: !annotations.contains("kubeconfig"),
        })
    }
}

fn split_names(text: &str) -> Vec<String> {
    text.split(',').map(|name| name.trim().to_owned()).collect()
}

fn parse_wiring(annotations: &Annotations) -> Result<Wiring, Refusal> {
    let text = annotations.get("wiring").unwrap_or("both");
    let refuse = |expected| Err(Refusal::bad_value("wiring", text, expected));
    let wiring = match text.to_lowercase().as_str() {
        "both" => Wiring::Both,
        "kubeconfig" => Wiring::Kubeconfig,
        "env" => Wiring::Env,
        _ => return refuse("expected both, kubeconfig or env"),
    };
    if wiring.sets_env() && annotations.contains("kubeconfig") {
        return refuse(
            "expected kubeconfig, because kube-hush/kubeconfig leaves no service account to mirror",
        );
    }
    Ok(wiring)
}

fn parse_image(text: &str) -> Result<String, Refusal> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) {
        let expected = "expected an image reference";
        return Err(Refusal::bad_value("image", text, expected));
    }
    Ok(text.to_owned())
}

fn parse_secret(text: &str) -> Result<String, Refusal> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) {
        let expected = "expected a Secret's name";
        return Err(Refusal::bad_value("secret", text, expected));
    }
    Ok(text.to_owned())
}

fn check_addresses(flags: &CheckedFlags) -> Result<(), Refusal> {
    let refuse = |name, address: SocketAddr, expected| {
        Err(Refusal::bad_value(name, &address.to_string(), expected))
    };
    for (name, address) in [
        ("listen", flags.listen),
        ("admin-listen", flags.admin_listen),
    ] {
        if address.port() < 1024 {
            let expected = "expected a port of 1024 or more, because the sidecar is not root";
            return refuse(name, address, expected);
        }
    }
    if !flags.admin_listen.ip().is_unspecified() {
        let expected = "expected [::] or 0.0.0.0, so that both probes and scrapes arrive";
        return refuse("admin-listen", flags.admin_listen, expected);
    }
    if flags.listen.port() == flags.admin_listen.port() {
        let expected = "expected another port than that of kube-hush/admin-listen";
        return refuse("listen", flags.listen, expected);
    }
    Ok(())
}

/// Checks that each file that the proxy is to read lies in the Secret that the sidecar mounts.
fn check_files(annotations: &Annotations) -> Result<(), Refusal> {
    for name in FILE_FLAGS {
        let Some(text) = annotations.get(name) else {
            continue;
        };
        let path = Path::new(text);
        let is_in_secret_dir = is_absolute_without_dot_dot(path) && path.starts_with(SECRET_DIR);
        if !is_in_secret_dir || !annotations.contains("secret") {
            let expected =
                format!("expected a file in {SECRET_DIR}, where kube-hush/secret mounts a Secret");
            return Err(Refusal::bad_value(name, text, expected));
        }
    }
    Ok(())
}

/// Checks that the sidecar's two volumes hide neither each other nor anything else that it needs.
fn check_directories(annotations: &Annotations) -> Result<(), Refusal> {
    let mut taken = vec![ACCOUNT_DIR, SECRET_DIR, BINARY_DIR];
    for name in ["state-dir", "publish-dir"] {
        let text = annotations.get_or_built_in(name);
        let path = Path::new(text);
        let overlaps = |other: &&str| path.starts_with(other) || Path::new(other).starts_with(path);
        if !is_absolute_without_dot_dot(path) || text.contains(':') || taken.iter().any(overlaps) {
            let expected = format!("expected an absolute path apart from {taken:?}");
            return Err(Refusal::bad_value(name, text, expected));
        }
        taken.push(text);
    }
    Ok(())
}

/// Only for such a path does [`Path::starts_with`] tell which directory it is in.
fn is_absolute_without_dot_dot(path: &Path) -> bool {
    path.is_absolute() && !path.components().any(|part| part == Component::ParentDir)
}
