//! The proxy under the sidecar's real memory limit, which also counts its sockets' buffers.

use std::fs;
use std::path::{Path, PathBuf};

use testbed::Protocol;
use testbed::crowd::{Crowd, KINDS};

const LIMIT: usize = 128 << 20;

/// Removed on drop, which works once its process has ended.
struct Cgroup(PathBuf);

impl Cgroup {
    /// Version 1 nests under this process's own group. In version 2 a group with processes can't
    /// limit its children, so it goes under the nearest one above that does.
    fn with_limit(bytes: usize) -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = |controller: &str| {
            let path = groups
                .lines()
                .find_map(|line| line.split_once(controller))?
                .1;
            Some(
                Path::new("/sys/fs/cgroup")
                    .join(controller.trim_matches(['0', ':']))
                    .join(&path[1..]),
            )
        };
        let limits_children = |group: &&Path| {
            let controllers = fs::read_to_string(group.join("cgroup.subtree_control"));
            controllers.is_ok_and(|names| names.contains("memory"))
        };
        let (parent, limit, swap) = match own(":memory:") {
            Some(own) => (
                // A container sees its own group as the root.
                own.ancestors()
                    .find(|group| group.exists())
                    .map(PathBuf::from),
                "memory.limit_in_bytes",
                "memory.swappiness",
            ),
            None => (
                own("0::").and_then(|own| own.ancestors().find(limits_children).map(PathBuf::from)),
                "memory.max",
                "memory.swap.max",
            ),
        };
        let parent = parent.expect("a cgroup with the memory controller");
        let path = parent.join(format!("kube-hush-test-{}", std::process::id()));
        if let Err(error) = fs::create_dir(&path) {
            panic!("cannot make {}, which takes root: {error}", path.display());
        }
        let cgroup = Self(path);
        cgroup.write(limit, bytes);
        // A kernel without swap has no such file.
        if cgroup.0.join(swap).exists() {
            cgroup.write(swap, 0);
        }
        cgroup
    }

    fn write(&self, file: &str, value: impl ToString) {
        fs::write(self.0.join(file), value.to_string())
            .unwrap_or_else(|error| panic!("cannot write {file}: {error}"));
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}

#[tokio::test]
async fn every_crowd_fits_in_three_quarters_of_the_sidecars_limit() {
    let cgroup = Cgroup::with_limit(LIMIT);
    let crowd = Crowd::gather(&[], |proxy| {
        cgroup.write("cgroup.procs", proxy.process.pid())
    })
    .await;
    // One process takes them all, so that what each leaves in the allocator adds up.
    for kinds in [&KINDS[..]].into_iter().chain(KINDS.chunks(1).rev()) {
        for protocol in [Protocol::Http1, Protocol::Http2] {
            crowd.press(protocol, kinds).await;
            let peak = crowd.peak();
            assert!(peak < LIMIT / 4 * 3, "{kinds:?} over {protocol:?}: {peak}");
        }
    }
    // A worker that its parent had replaced would have lost its store, which `press` checks.
    crowd.proxy.process.assert_running();
}
