# A tag such as v0.2.0 gets a release with the wheels.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

jobs:
  wheels:
    runs-on: ubuntu-latest
    container: debian:12 # Its glibc is the oldest that the wheels run on.
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates curl git make
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: build/dist/*.whl

  release:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheels
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.whl
        env:
          GH_TOKEN: ${{ github.token }}
