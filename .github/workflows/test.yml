name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # pip installs from this clone
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run
        env:
          # Set this repository variable to PyTorch's CPU index; that build is gigabytes smaller.
          PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
