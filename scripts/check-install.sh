#!/bin/sh
# Checks that `cargo install` gives a binary that serves, from a git URL and from the packaged crate.
# It installs the committed HEAD, outside the checkout, and takes two release builds.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Only dependencies can be reused from here: each source of the crate is compiled afresh.
build=${INSTALL_TARGET_DIR:-$work/target}

cargo package --locked --no-verify --target-dir "$work"
tar -xzf "$work"/package/scaleguard-*.crate -C "$work"
(
    cd "$work"
    cargo install --locked --target-dir "$build" --root from-git \
        --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)"
    cargo install --locked --target-dir "$build" --root from-package --path scaleguard-*
)

for root in from-git from-package; do
    SCALEGUARD_BIN=$work/$root/bin/scaleguard cargo test --locked --test cluster install::helm_installs
done
