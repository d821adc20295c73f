name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian's image, because Ubuntu offers Chromium only as a snap.
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
