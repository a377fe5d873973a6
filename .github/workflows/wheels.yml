name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist ${{ matrix.os == 'ubuntu-latest' && '--sdist' || '' }}
          manylinux: "2_28"
      - run: python -m pip install dist/*.whl && polyad demo "$RUNNER_TEMP/demo"
      - uses: actions/upload-artifact@v4
        with:
          name: polyad-${{ matrix.os }}
          path: dist
