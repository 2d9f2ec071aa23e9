name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 70
    steps:
      - uses: actions/checkout@v4
        with:
          # The release step reads the released commit.
          fetch-depth: 0
      # A fixed release, so that a new lint never fails an unrelated change.
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: bash .ci/run

  # The README's two commands, with MSVC and on Apple silicon.
  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2022, macos-14]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal
      - run: rustup default 1.95.0
      - run: cargo run --release -- profile
      - run: cargo test --no-fail-fast
