name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      # The node and the memory limit need root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
