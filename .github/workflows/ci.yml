name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cache
          key: ${{ hashFiles('Cargo.lock', 'tests/run') }}
      # The cluster and the small disk take root.
      - run: sudo --preserve-env env HOME="$HOME" PATH="$PATH" XDG_CACHE_HOME="$RUNNER_TEMP/cache" GIT_CONFIG_PARAMETERS="'safe.directory=$PWD'" .ci/run
      - run: sudo chown --recursive "$USER" "$RUNNER_TEMP/cache"
