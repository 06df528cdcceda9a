# A tag such as v0.2.0 builds wheels and programs, tries them, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup update stable
      - name: Build the program
        if: runner.os != 'Linux'
        run: cargo build --release --locked --target ${{ matrix.target }}
      # zig links against glibc 2.28, which RHEL 8 has and the wheel asks for, whatever the runner's own is.
      - name: Build the program for old Linux, and try it there
        if: runner.os == 'Linux'
        run: |
          python -m pip install cargo-zigbuild
          cargo zigbuild --release --locked --target ${{ matrix.target }}.2.28
          docker run --rm --volume "$PWD:/dhgp:ro" almalinux:8 \
            /dhgp/target/${{ matrix.target }}/release/dhgp fit /dhgp/examples/pendulum.csv --effort quick --device cpu
      - name: Test and pack the program
        run: |
          folder=target/${{ matrix.target }}/release
          "$folder/dhgp" fit examples/pendulum.csv --effort quick --device cpu
          mkdir dist
          tar -czf "dist/dhgp-${{ matrix.target }}.tar.gz" -C "$folder" "dhgp${{ matrix.suffix }}"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: 2_28
          args: --release --strip --out dist --target-dir target/wheel
      - name: Test the wheel
        run: |
          python -m pip install -r benches/package.txt dist/*.whl
          python -m pytest -k "not gpu"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: pipx run maturin sdist --out dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}
