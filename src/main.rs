//! The `kube-hush` program.

fn main() -> std::process::ExitCode {
    kube_hush::main()
}
