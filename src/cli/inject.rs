//! `kube-hush inject` and `kube-hush uninject`: manifests in, and changed manifests out.

use std::{
    fs,
    io::{self, IsTerminal, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;

use super::sidecar::{SidecarFlags, one_line};
use crate::inject::manifest::{self, Action, Outcome, RewrittenFile};

/// The extensions of the files that kubectl takes from a directory.
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The flags of `kube-hush inject`.
#[derive(Args)]
pub struct InjectFlags {
    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    sidecar: SidecarFlags,
}

/// The flags that choose manifests and the workloads in them. `kube-hush uninject` has only these.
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

struct ManifestFile {
    /// The name in messages: a path, or `<stdin>`.
    name: String,
    content: Vec<u8>,
}

/// Why the manifests could not be read or written.
#[derive(Debug, thiserror::Error)]
enum ManifestIoError {
    #[error("name a file of manifests, or pipe one in")]
    NoInput,
    #[error("cannot read {name}: {source}")]
    Read { name: String, source: io::Error },
    #[error("{} has no .yaml, .yml or .json file", .0.display())]
    EmptyDirectory(PathBuf),
    #[error("{file}:{line}: {}", one_line(message))]
    Parse {
        file: String,
        line: usize,
        message: String,
    },
    #[error("cannot write the manifests: {0}")]
    Write(#[source] io::Error),
}

/// Prints the manifests with the sidecar.
pub fn inject(flags: InjectFlags) -> anyhow::Result<ExitCode> {
    let injector = flags.sidecar.injector()?;
    let files = flags.input.read()?;
    // A ServiceAccount or a LimitRange in one file bears on the pods in the others. Those in a
    // pod's own file are found when that file is rewritten.
    let mut admission_objects = Vec::new();
    if files.len() > 1 {
        for file in &files {
            admission_objects.extend(manifest::admission_objects(&file.content));
        }
    }
    let action = Action::Inject(&injector, &admission_objects);
    Ok(rewrite_and_print(&files, &flags.input.name, action)?)
}

/// Prints the manifests without the sidecar.
pub fn uninject(flags: InputFlags) -> anyhow::Result<ExitCode> {
    let files = flags.read()?;
    Ok(rewrite_and_print(&files, &flags.name, Action::Uninject)?)
}

impl InputFlags {
    fn read(&self) -> Result<Vec<ManifestFile>, ManifestIoError> {
        let mut paths = Vec::new();
        for path in self.filename.iter().chain(&self.paths) {
            if path.is_dir() {
                paths.extend(manifests_in(path)?);
            } else {
                paths.push(path.clone());
            }
        }
        if paths.is_empty() {
            if io::stdin().is_terminal() {
                return Err(ManifestIoError::NoInput);
            }
            paths.push("-".into());
        }
        paths.iter().map(|path| read_file(path)).collect()
    }
}

/// The files that kubectl would take from `dir`: by their extension, and not from subdirectories.
fn manifests_in(dir: &Path) -> Result<Vec<PathBuf>, ManifestIoError> {
    let unreadable = |source| ManifestIoError::Read {
        name: dir.display().to_string(),
        source,
    };
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let extension = path.extension().unwrap_or_default();
        if MANIFEST_EXTENSIONS.iter().any(|known| extension == *known) && path.is_file() {
            paths.push(path);
        }
    }
    if paths.is_empty() {
        return Err(ManifestIoError::EmptyDirectory(dir.to_owned()));
    }
    paths.sort();
    Ok(paths)
}

/// Reads the file at `path`, or standard input for `-`.
fn read_file(path: &Path) -> Result<ManifestFile, ManifestIoError> {
    let (name, content) = if path == "-" {
        ("<stdin>".to_owned(), read_stdin())
    } else {
        (one_line(&path.to_string_lossy()), fs::read(path))
    };
    match content {
        Ok(content) => Ok(ManifestFile { name, content }),
        Err(source) => Err(ManifestIoError::Read { name, source }),
    }
}

fn read_stdin() -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    io::stdin().read_to_end(&mut content)?;
    Ok(content)
}

/// Prints the changed manifests, and on standard error what became of each workload.
///
/// The exit status is 1 if a workload was refused, if one of `selectors` names no workload, or if
/// the only workloads are in an OLM bundle.
fn rewrite_and_print(
    files: &[ManifestFile],
    selectors: &[String],
    action: Action,
) -> Result<ExitCode, ManifestIoError> {
    // No manifest is printed unless every file can be parsed.
    let mut rewrites = Vec::new();
    for file in files {
        let rewrite = manifest::rewrite(&file.content, action, selectors);
        rewrites.push(rewrite.map_err(|broken| ManifestIoError::Parse {
            file: file.name.clone(),
            line: broken.line,
            message: broken.message,
        })?);
    }
    print_manifests(&rewrites).map_err(ManifestIoError::Write)?;

    let mut status = ExitCode::SUCCESS;
    for (file, rewrite) in files.iter().zip(&rewrites) {
        print_outcomes(&file.name, rewrite, action);
        let mut workloads = rewrite.workloads.iter();
        if workloads.any(|workload| matches!(workload.outcome, Outcome::Refused(_))) {
            status = ExitCode::FAILURE;
        }
    }
    for selector in selectors {
        if rewrites
            .iter()
            .all(|rewrite| rewrite.unmatched.contains(selector))
        {
            eprintln!("kube-hush: no workload is named {selector:?}");
            status = ExitCode::FAILURE;
        }
    }
    if selectors.is_empty() && rewrites.iter().all(|rewrite| rewrite.workloads.is_empty()) {
        eprintln!("kube-hush: found no pod or pod template");
        if rewrites
            .iter()
            .any(|rewrite| !rewrite.olm_bundles.is_empty())
        {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// A single file keeps its format and encoding. Several files become one stream of YAML.
fn print_manifests(rewrites: &[RewrittenFile]) -> io::Result<()> {
    let mut stdout = io::stdout();
    if let [only] = rewrites {
        stdout.write_all(&only.output)?;
    } else {
        let outputs = rewrites.iter().map(|rewrite| rewrite.output.as_slice());
        stdout.write_all(&manifest::join(outputs))?;
    }
    stdout.flush()
}

fn print_outcomes(file: &str, rewrite: &RewrittenFile, action: Action) {
    let (changed, unchanged) = match action {
        Action::Inject(..) => ("injected", "already injected"),
        Action::Uninject => ("uninjected", "has no sidecar"),
    };
    for workload in &rewrite.workloads {
        let outcome = match &workload.outcome {
            Outcome::Changed(notices) if notices.is_empty() => changed.to_owned(),
            Outcome::Changed(notices) => format!("{changed}; {}", one_line(&notices.join("; "))),
            Outcome::Unchanged => unchanged.to_owned(),
            Outcome::Skipped(cause) => format!("passed over: {cause}; --name would inject it"),
            Outcome::Refused(cause) => format!("left as it was: {cause}"),
        };
        let name = one_line(&format!("{}/{}", workload.kind, workload.name));
        eprintln!("kube-hush: {file}:{}: {name} {outcome}", workload.line);
    }
    for line in &rewrite.olm_bundles {
        eprintln!(
            "kube-hush: {file}:{line}: a ClusterServiceVersion is left as it was, since OLM would replace the sidecar with its next upgrade; install the webhook, and label the operator's namespace kube-hush/inject=enabled"
        );
    }
    for line in &rewrite.reformatted {
        eprintln!("kube-hush: {file}:{line}: this document lost its comments and layout");
    }
}
