//! `inject` and `uninject`.

use std::{
    fs,
    io::{
        IsTerminal, Read, Write, {self},
    },
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;
use tower::BoxError;

use super::sidecar::{SidecarFlags, one_line};
use crate::inject::manifest::{
    Action, Outcome, Rewrite, {self},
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
    /// Manifests as YAML or JSON: files, directories, or - for standard input [default: -]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The same, as kubectl spells it (repeatable)
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,

    /// Change only these workloads (repeatable, or comma-separated) [default: all]
    #[arg(long, value_name = "[KIND/]NAME", value_delimiter = ',')]
    name: Vec<String>,
}

struct File {
    name: String,
    content: Vec<u8>,
}

pub fn inject(flags: InjectFlags) -> Result<ExitCode, BoxError> {
    let (injector, files) = (flags.sidecar.injector()?, flags.input.read()?);
    let neighbours: Vec<_> = match &files[..] {
        [_] => Vec::new(),
        _ => files
            .iter()
            .flat_map(|it| manifest::neighbours(&it.content))
            .collect(),
    };
    rewrite(
        &files,
        &flags.input.name,
        Action::Inject(&injector, &neighbours),
    )
}

pub fn uninject(flags: InputFlags) -> Result<ExitCode, BoxError> {
    rewrite(&flags.read()?, &flags.name, Action::Uninject)
}

impl InputFlags {
    fn read(&self) -> Result<Vec<File>, BoxError> {
        let mut paths = Vec::new();
        for path in self.filename.iter().chain(&self.paths) {
            match path.is_dir() {
                true => paths.extend(manifests_in(path)?),
                false => paths.push(path.clone()),
            }
        }
        if paths.is_empty() {
            if io::stdin().is_terminal() {
                return Err("name a file of manifests, or pipe one in".into());
            }
            paths.push("-".into());
        }
        paths.iter().map(|path| read(path)).collect()
    }
}

/// Those that kubectl would take: by their extension, and not from the directories below.
fn manifests_in(dir: &Path) -> Result<Vec<PathBuf>, BoxError> {
    let entries = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| format!("cannot read {}: {error}", dir.display()))?;
    let mut paths: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    let is_manifest =
        |extension: &std::ffi::OsStr| ["yaml", "yml", "json"].iter().any(|it| extension == *it);
    paths.retain(|path| path.is_file() && path.extension().is_some_and(is_manifest));
    paths.sort();
    match paths.is_empty() {
        true => Err(format!("{} has no .yaml, .yml or .json file", dir.display()).into()),
        false => Ok(paths),
    }
}

fn read(path: &Path) -> Result<File, BoxError> {
    let mut content = Vec::new();
    let (name, outcome) = match path == "-" {
        true => (
            "<stdin>".into(),
            io::stdin().read_to_end(&mut content).map(drop),
        ),
        false => (
            one_line(&path.to_string_lossy()),
            fs::read(path).map(|it| content = it),
        ),
    };
    outcome.map_err(|error| format!("cannot read {name}: {error}"))?;
    Ok(File { name, content })
}

fn rewrite(files: &[File], selectors: &[String], action: Action) -> Result<ExitCode, BoxError> {
    let rewrite = |file: &File| {
        manifest::rewrite(&file.content, action, selectors).map_err(|broken| {
            format!(
                "{}:{}: {}",
                file.name,
                broken.line,
                one_line(&broken.message)
            )
        })
    };
    let rewrites = files.iter().map(rewrite).collect::<Result<Vec<_>, _>>()?;
    let output = match &rewrites[..] {
        [only] => only.output.clone(),
        _ => manifest::join(rewrites.iter().map(|it| &it.output[..])),
    };
    let mut stdout = io::stdout();
    (stdout.write_all(&output).and_then(|()| stdout.flush()))
        .map_err(|error| format!("cannot write the manifests: {error}"))?;

    let mut has_failed = false;
    for (file, rewrite) in files.iter().zip(&rewrites) {
        has_failed |= !report(&file.name, rewrite, action);
    }
    for selector in selectors {
        if rewrites.iter().all(|it| it.unmatched.contains(selector)) {
            eprintln!("kube-hush: no workload is named {selector:?}");
            has_failed = true;
        }
    }
    if selectors.is_empty() && rewrites.iter().all(|it| it.workloads.is_empty()) {
        eprintln!("kube-hush: found no pod or pod template");
    }
    Ok(u8::from(has_failed).into())
}

/// Returns whether no workload was refused.
fn report(file: &str, rewrite: &Rewrite, action: Action) -> bool {
    let [done, needless] = match action {
        Action::Inject(..) => ["injected", "already injected"],
        Action::Uninject => ["uninjected", "has no sidecar"],
    };
    for workload in &rewrite.workloads {
        let outcome = match &workload.outcome {
            Outcome::Changed(None) => done.into(),
            Outcome::Changed(Some(notice)) => format!("{done}; {notice}"),
            Outcome::Unchanged => needless.into(),
            Outcome::Exempt(cause) => format!("passed over: {cause}; --name would inject it"),
            Outcome::Refused(cause) => format!("left as it was: {cause}"),
        };
        let name = one_line(&format!("{}/{}", workload.kind, workload.name));
        eprintln!("kube-hush: {file}:{}: {name} {outcome}", workload.line);
    }
    for line in &rewrite.reformatted {
        eprintln!("kube-hush: {file}:{line}: this document lost its comments and layout");
    }
    !rewrite
        .workloads
        .iter()
        .any(|it| matches!(it.outcome, Outcome::Refused(_)))
}
