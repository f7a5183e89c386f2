//! The engine has no I/O, no clock, no tasks and no metrics.

use std::{fs, path::Path};

/// What the engine's source, and the wire code under it, must not mention.
const FORBIDDEN: &[&str] = &[
    "async ",
    "::now()",
    ".elapsed()",
    "SystemTime",
    "print!",
    "println!",
    "Rng::new",
];
const MODULES: &[&str] = &[
    "tokio",
    "hyper",
    "tracing",
    "prometheus",
    "io",
    "fs",
    "net",
    "thread",
    "process",
    "env",
];

/// The other folders of the crate, all of which do I/O.
fn drivers(root: &Path) -> Vec<String> {
    let names = fs::read_dir(root)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let names = names.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned());
    names
        .filter(|name| !["api", "engine"].contains(&name.as_str()))
        .collect()
}

fn faults(source: &str, drivers: &[String]) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: Vec<_> = code
        .lines()
        .filter(|line| !line.trim().starts_with("//"))
        .collect();
    let code = code.join("\n");
    let mut faults: Vec<_> = FORBIDDEN
        .iter()
        .filter(|word| code.contains(*word))
        .map(ToString::to_string)
        .collect();
    let paths = code.split(|mark: char| !mark.is_alphanumeric() && !"_:".contains(mark));
    let segments = paths
        .filter(|path| path.contains("::"))
        .flat_map(|path| path.split("::"));
    faults.extend(
        segments
            .filter(|segment| MODULES.contains(segment))
            .map(Into::into),
    );
    // fastrand's free functions draw on a generator that is seeded from the clock.
    faults.extend(
        code.split("fastrand::")
            .skip(1)
            .filter(|rest| !rest.starts_with("Rng"))
            .map(|_| "fastrand".into()),
    );
    for import in code.split("crate::").skip(1) {
        let import = import.split(';').next().unwrap();
        let is_named = |name: &&String| {
            import.starts_with(&format!("{name}::")) || import.contains(&format!("\n    {name}::"))
        };
        faults.extend(drivers.iter().filter(is_named).cloned());
    }
    faults
}

fn check(path: &Path, drivers: &[String]) -> usize {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return 0;
    }
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .map(|entry| check(&entry.unwrap().path(), drivers))
            .sum();
    }
    let faults = faults(&fs::read_to_string(path).unwrap(), drivers);
    assert!(faults.is_empty(), "{} uses {faults:?}", path.display());
    1
}

#[test]
fn the_engine_uses_no_io_clock_or_runtime() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in ["api", "engine"] {
        assert!(check(&root.join(folder), &drivers(&root)) > 0);
    }
}

#[test]
fn each_way_in_is_noticed() {
    for source in [
        "let now = Instant::now();",
        "use std::{fs::File, time::Duration};",
        "let delay = fastrand::f64();",
        "use crate::upstream::Link;",
        "use crate::{\n    api::json,\n    upstream::Link,\n};",
    ] {
        assert!(!faults(source, &["upstream".into()]).is_empty(), "{source}");
    }
}
