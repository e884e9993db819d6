# This workflow has not been run on GitHub. `.ci/run`, which it calls, has been run only
# on the developers' machines.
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
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      # The CUDA builds of torch would fill the runner's disk.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is `python3`. `make test-newest` takes the other.
          python-version: |
            3.13
            3.11
      - run: .ci/run
