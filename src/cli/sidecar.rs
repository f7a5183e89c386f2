//! The flags that say what sidecar to inject. `inject`, `webhook`, `try` and `check` share them.

use std::collections::BTreeMap;

use clap::Args;

use super::flags::ProxyFlags;
use crate::inject::pod::{CheckedFlags, Injector, ProxyCommand, ProxyFlagsError, Refusal};

/// Stands in where the user need not name an image.
pub const ANY_IMAGE: &str = concat!("kube-hush:", env!("CARGO_PKG_VERSION"));

/// The flags that describe the sidecar to inject.
#[derive(Args)]
pub struct SidecarFlags {
    /// The sidecar's image
    #[arg(long, env = "KUBE_HUSH_IMAGE")]
    pub image: Option<String>,

    /// Act as if pods without the annotation kube-hush/NAME had it (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_default)]
    set: Vec<(String, String)>,
}

/// What is wrong with `--image` or `--set`.
#[derive(Debug, thiserror::Error)]
pub enum SidecarFlagsError {
    #[error("name the sidecar's image with --image or KUBE_HUSH_IMAGE")]
    NoImage,
    #[error("expected NAME=VALUE, such as wiring=kubeconfig")]
    NoEqualsSign,
    #[error("--image or --set: {0}")]
    Invalid(Refusal),
}

impl SidecarFlags {
    /// Checks the flags, and returns the injector that they describe.
    pub fn injector(self) -> Result<Injector, SidecarFlagsError> {
        let image = self.image.ok_or(SidecarFlagsError::NoImage)?;
        let defaults = self.set.into_iter().collect();
        Injector::new(image, defaults, proxy_command()).map_err(SidecarFlagsError::Invalid)
    }

    /// The values of `--image` and `--set`, unchecked, by their annotations' names.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let image = self.image.clone().map(|image| ("image".to_owned(), image));
        image.into_iter().chain(self.set.clone()).collect()
    }
}

/// An injector whose image and defaults are still to be given.
pub fn injector_without_settings() -> Result<Injector, Refusal> {
    Injector::new(ANY_IMAGE.into(), BTreeMap::new(), proxy_command())
}

/// A setting's name, which the user may have written as its annotation's.
pub fn without_prefix(name: &str) -> &str {
    name.strip_prefix("kube-hush/").unwrap_or(name)
}

/// Splits a value of `--set` into an annotation's name, without its prefix, and its value.
fn parse_default(text: &str) -> Result<(String, String), SidecarFlagsError> {
    let Some((name, value)) = text.split_once('=') else {
        return Err(SidecarFlagsError::NoEqualsSign);
    };
    Ok((without_prefix(name).to_owned(), value.to_owned()))
}

fn proxy_command() -> ProxyCommand {
    ProxyCommand {
        flags: ProxyFlags::command()
            .get_arguments()
            .filter_map(clap::Arg::get_long)
            .map(str::to_owned)
            .collect(),
        check: check_proxy_flags,
    }
}

fn check_proxy_flags(arguments: &[String]) -> Result<CheckedFlags, ProxyFlagsError> {
    let flags = ProxyFlags::parse(arguments).map_err(|error| ProxyFlagsError::Rejected {
        message: summary(&error),
    })?;
    // A service account has no contexts, and a client with the pod's own token is never impersonated.
    if let Some((flag, _)) = flags.context.given().first()
        && flags.kubeconfig.is_none()
    {
        let message = format!("in a pod, '{flag}' needs kube-hush/kubeconfig");
        return Err(ProxyFlagsError::Rejected { message });
    }
    Ok(CheckedFlags {
        listen: flags.listen.ok_or(ProxyFlagsError::MissingAddress)?,
        admin_listen: flags.admin_listen.ok_or(ProxyFlagsError::MissingAddress)?,
        max_memory: flags.max_memory,
    })
}

/// The first paragraph of clap's message, on one line. The rest fits only a command line.
fn summary(error: &clap::Error) -> String {
    let message = error.to_string();
    let first_paragraph = message.split("\n\n").next().unwrap_or_default();
    one_line(first_paragraph.trim_start_matches("error: "))
}

/// Joins the words of `text` with single spaces, dropping line breaks and control characters.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
