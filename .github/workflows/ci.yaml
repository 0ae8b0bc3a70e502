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
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /home/runner/.local/bin/micromamba
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
      - run: sudo apt-get update
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag scaleguard .
      - run: docker run --rm --read-only scaleguard explain missing-requests
      - name: Check that it is under 30 MB
        run: test "$(docker image inspect --format '{{.Size}}' scaleguard)" -lt 30000000
