#!/usr/bin/env bash
# Installs kube-hush in each of the ways that Cargo offers, and tries each binary.
# Arguments go to `cargo install`: --debug makes it quicker. The git route sees only commits.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target/install-check}
sample=tests/cluster/inject/fixtures/operator.yaml

install_and_try() {
  local route=$1
  shift
  # The routes share their dependencies' builds, but Cargo would also reuse the last route's binary.
  cargo clean --quiet --package kube-hush
  cargo clean --quiet --package kube-hush --release
  cargo install --locked --root "$work/$route" "$@"
  local binary=$work/$route/bin/kube-hush
  "$binary" estimate examples/audit.jsonl.gz | grep 'would save'
  "$binary" inject -f "$sample" --image kube-hush:test >"$work/injected.yaml"
  grep -q 'image: kube-hush:test' "$work/injected.yaml"
  "$binary" uninject -f "$work/injected.yaml" | cmp - "$sample"
  KUBE_HUSH_TEST_BINARY=$binary cargo test --locked --quiet --test cluster -- example::the_demo
  echo "ok: $("$binary" --version) from $route"
}

install_and_try path --path . "$@"
install_and_try git --git "file://$PWD" kube-hush "$@"

cargo package --locked --no-verify --allow-dirty --target-dir "$work/packaged"
tar -xzf "$work"/packaged/package/kube-hush-*.crate -C "$work"
cmp examples/audit.jsonl.gz "$work"/kube-hush-*/examples/audit.jsonl.gz
install_and_try package --path "$work"/kube-hush-* "$@"
