name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # The kubelets need root. The runner's conda supplies the lab's programs.
      - run: sudo env "PATH=$PATH:$CONDA/bin" "RUSTUP_HOME=$HOME/.rustup" SUDO_USER=root .ci/run
      - if: failure()
        run: sudo chmod -R a+rX /tmp/mountguard-logs.* || true
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: lab-logs
          path: /tmp/mountguard-logs.*
