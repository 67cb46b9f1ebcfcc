name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 45
    steps:
      - name: Install what the checkout needs
        run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - uses: astral-sh/ruff-action@v3
        with:
          version: "0.16.x"
          args: --version
      - name: Test
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          bash .ci/run
      - name: Summarize the gate
        if: always() && hashFiles('build/gate.md') != ''
        run: cat build/gate.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate-report
          path: build/gate.html
          if-no-files-found: ignore
