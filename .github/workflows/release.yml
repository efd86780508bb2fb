name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    # The binary then runs on Debian 12 and Ubuntu 22.04 too, which have an older glibc.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/package
      - name: Check that the tag is the version
        run: test "$(target/release/doss version)" = "doss ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/package

  install:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # cargo cannot clone a shallow repository.
          fetch-depth: 0
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: target/package
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Install the .deb
        run: sudo apt-get update && sudo apt-get install -y ./target/package/*.deb
      - name: Make a sandbox under its AppArmor profile
        run: |
          cp -r sample "$RUNNER_TEMP/vault"
          doss --vault "$RUNNER_TEMP/vault" run --for kordi:pedro -- cat /doss/self/work/role.md
      - name: Run the README from each kind of installation
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo tar -xf target/package/*.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir
          export CARGO_TARGET_DIR=$PWD/target
          cargo install --locked --debug --root "$RUNNER_TEMP/path" --path .
          cargo install --locked --debug --root "$RUNNER_TEMP/git" --git "file://$PWD" --tag "$GITHUB_REF_NAME" doss
          for prefix in /usr /usr/local "$RUNNER_TEMP/path" "$RUNNER_TEMP/git"; do
            test -x "$prefix/bin/doss"
            DOSS_TEST_INSTALLED=$prefix/bin/doss cargo test --locked --test it the_readmes_transcripts
          done

  publish:
    needs: install
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum doss* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag doss* SHA256SUMS
