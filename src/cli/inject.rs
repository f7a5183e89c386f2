//! `inject` and `uninject`.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;

use super::flags::ProxyFlags;
use crate::{
    inject::{
        manifest::{self, Action, Outcome, Rewrite},
        pod::{CheckedFlags, Injector, ProxyCommand},
    },
    listener::BoxError,
};

#[derive(Args)]
pub struct InjectFlags {
    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    sidecar: SidecarFlags,
}

#[derive(Args)]
pub struct InputFlags {
    /// The manifests, as YAML or JSON; - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,

    /// Change only these workloads (repeatable, or comma-separated) [default: all]
    #[arg(long, value_name = "[KIND/]NAME", value_delimiter = ',')]
    name: Vec<String>,
}

#[derive(Args)]
pub struct SidecarFlags {
    /// The sidecar's image
    #[arg(long, env = "KUBE_HUSH_IMAGE")]
    image: String,

    /// Act as if pods without the annotation kube-hush/NAME had it (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
}

impl SidecarFlags {
    pub fn injector(self) -> Result<Injector, BoxError> {
        let proxy = ProxyCommand {
            flags: ProxyFlags::command()
                .get_arguments()
                .filter_map(|it| Some(it.get_long()?.to_owned()))
                .collect(),
            check: check_proxy_flags,
        };
        let injector = Injector::new(self.image, self.set.into_iter().collect(), proxy);
        Ok(injector.map_err(|cause| format!("--image or --set: {cause}"))?)
    }
}

pub fn inject(flags: InjectFlags) -> Result<ExitCode, BoxError> {
    rewrite(&flags.input, Action::Inject(&flags.sidecar.injector()?))
}

pub fn uninject(flags: InputFlags) -> Result<ExitCode, BoxError> {
    rewrite(&flags, Action::Uninject)
}

fn rewrite(flags: &InputFlags, action: Action) -> Result<ExitCode, BoxError> {
    let (file, input) = read(&flags.filename);
    let input = input.map_err(|error| format!("cannot read {file}: {error}"))?;
    let rewrite = manifest::rewrite(&input, action, &flags.name)
        .map_err(|broken| format!("{file}:{}: {}", broken.line, one_line(&broken.message)))?;
    let mut stdout = io::stdout();
    (stdout
        .write_all(&rewrite.output)
        .and_then(|()| stdout.flush()))
    .map_err(|error| format!("cannot write the manifests: {error}"))?;
    Ok(report(&file, &rewrite, action))
}

fn read(path: &Path) -> (String, io::Result<Vec<u8>>) {
    if path != "-" {
        return (path.display().to_string(), fs::read(path));
    }
    let mut input = Vec::new();
    let outcome = io::stdin().read_to_end(&mut input);
    ("<stdin>".to_owned(), outcome.map(|_| input))
}

fn report(file: &str, rewrite: &Rewrite, action: Action) -> ExitCode {
    let mut failed = !rewrite.unmatched.is_empty();
    for workload in &rewrite.workloads {
        let outcome = match (&workload.outcome, action) {
            (Outcome::Changed, Action::Inject(_)) => "injected".to_owned(),
            (Outcome::Changed, Action::Uninject) => "uninjected".to_owned(),
            (Outcome::Unchanged, Action::Inject(_)) => "already injected".to_owned(),
            (Outcome::Unchanged, Action::Uninject) => "has no sidecar".to_owned(),
            (Outcome::Refused(cause), _) => {
                failed = true;
                format!("left as it was: {cause}")
            }
        };
        let name = one_line(&format!("{}/{}", workload.kind, workload.name));
        eprintln!("kube-hush: {file}:{}: {name} {outcome}", workload.line);
    }
    for line in &rewrite.reformatted {
        eprintln!("kube-hush: {file}:{line}: this document lost its comments and layout");
    }
    for selector in &rewrite.unmatched {
        eprintln!("kube-hush: {file}: no workload is named {selector:?}");
    }
    if rewrite.workloads.is_empty() && rewrite.unmatched.is_empty() {
        eprintln!("kube-hush: {file}: found no pod or pod template");
    }
    if failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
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

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
