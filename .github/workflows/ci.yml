name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        # The upgrade test builds the last release.
        with:
          fetch-depth: 0
      - run: rustup toolchain install 1.100 --component rustfmt,clippy && rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      # The runner has conda, which the scripts use to install the servers.
      - run: bash .ci/run
