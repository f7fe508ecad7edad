name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # pip installs from this clone
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: bash .ci/run

  # The README's set-up without make, and the tests of the verdicts.
  core:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13" }
          - { os: windows-latest, python: "3.11" }
          - { os: macos-latest, python: "3.11" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: bash .ci/torch python
        if: runner.os == 'Linux'
      - run: python -m pip install -c constraints.txt -e ".[dev]"
      - run: compatkit doctor
      - run: >-
          pytest tests/judge/test_verdicts.py tests/worker/test_randomness.py tests/judge/test_second_runs.py
          tests/running/test_portability.py notebooks/00_start.ipynb

  oldest-worker:
    runs-on: ubuntu-24.04 # later runners have no Python 3.9
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.9"
      - run: python -m compileall -q compatkit/worker compatkit/*/probes compatkit/core/{messages,wire}.py
