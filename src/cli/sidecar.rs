//! The flags that say what sidecar to inject.

use clap::Args;
use tower::BoxError;

use super::flags::ProxyFlags;
use crate::inject::pod::{CheckedFlags, Injector, ProxyCommand};

#[derive(Args)]
pub struct SidecarFlags {
    /// The sidecar's image
    #[arg(long, env = "KUBE_HUSH_IMAGE")]
    pub image: Option<String>,

    /// Act as if pods without the annotation kube-hush/NAME had it (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
}

impl SidecarFlags {
    pub fn injector(self) -> Result<Injector, BoxError> {
        let image = self
            .image
            .ok_or("name the sidecar's image with --image or KUBE_HUSH_IMAGE")?;
        let proxy = ProxyCommand {
            flags: ProxyFlags::command()
                .get_arguments()
                .filter_map(|it| Some(it.get_long()?.to_owned()))
                .collect(),
            check: check_proxy_flags,
        };
        let injector = Injector::new(image, self.set.into_iter().collect(), proxy);
        Ok(injector.map_err(|cause| format!("--image or --set: {cause}"))?)
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("expected NAME=VALUE, such as wiring=kubeconfig")?;
    let name = name.strip_prefix("kube-hush/").unwrap_or(name);
    Ok((name.to_owned(), value.to_owned()))
}

fn check_proxy_flags(arguments: &[String]) -> Result<CheckedFlags, String> {
    let flags = ProxyFlags::parse(arguments).map_err(|error| {
        // After the first paragraph comes advice that fits only a command line.
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default();
        one_line(cause.trim_start_matches("error: "))
    })?;
    let addresses = flags.listen.zip(flags.admin_listen);
    let (listen, admin_listen) = addresses.ok_or("a sidecar needs both of its addresses")?;
    Ok(CheckedFlags {
        listen,
        admin_listen,
        max_memory: flags.max_memory,
    })
}

pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
