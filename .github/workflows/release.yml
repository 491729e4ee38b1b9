# SPDX-License-Identifier: BSD-3-Clause
# Builds and tests every cell of packaging/matrix. On a tag, it also publishes the files.
name: Release

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/**, debian/**, packaging/**, rpm/**]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      cells: ${{ steps.list.outputs.cells }}
    steps:
      - uses: actions/checkout@v7
      - name: Check that the tag is the source's version
        if: github.ref_type == 'tag'
        run: grep -F "AC_INIT([Tutti], [${GITHUB_REF_NAME#v}]" configure.ac
      - id: list
        run: |
          cells=$(packaging/build --list | jq -Rnc '[inputs | split(" ") | {arch: .[0], cuda: .[1]}]')
          echo "cells=$cells" >>"$GITHUB_OUTPUT"

  build:
    needs: plan
    name: ${{ matrix.arch }}, CUDA ${{ matrix.cuda }}
    runs-on: ${{ matrix.arch == 'aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.cells) }}
    env:
      REPO_ARCH: ${{ matrix.arch }}
      CUDA_VERSION: ${{ matrix.cuda }}
    steps:
      - uses: actions/checkout@v7
      - run: >
          docker build -f packaging/Dockerfile --target packages --output release
          --build-arg REPO_ARCH --build-arg CUDA_VERSION --build-arg TEST=1 .
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.arch }}-${{ matrix.cuda }}
          # Every cell makes the source tarball. One copy is enough.
          path: |
            release/*${{ matrix.arch == 'x86_64' && matrix.cuda == 'none' && 'tutti*' || 'tutti*+*' }}
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: release
          merge-multiple: true
      - run: sudo packaging/prepare && packaging/index release
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md release/*
        env:
          GH_TOKEN: ${{ github.token }}
