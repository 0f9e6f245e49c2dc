name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.30.3, 1.34.3]
    env:
      SANDBOX_KUBERNETES_VERSION: ${{ matrix.kubernetes }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    # The sandbox installs its programs with it.
    - uses: mamba-org/setup-micromamba@v2
    - uses: Swatinem/rust-cache@v2
    - uses: actions/cache@v4
      with:
        path: ~/.cache/machine-preserver-sandbox
        key: sandbox-${{ matrix.kubernetes }}-${{ hashFiles('tests/sandbox/src/programs/**') }}
    - run: .ci/run

  # The tests build the image from a binary that is ready. Here the Dockerfile compiles it too, with musl.
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: docker build --tag machine-preserver .
    - run: docker run --rm --read-only --cap-drop ALL machine-preserver --version
