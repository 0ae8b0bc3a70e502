name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
      - id: names
        name: Check that the tag is the crate's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep --fixed-strings --line-regexp "version = \"$version\"" Cargo.toml
          printf 'version=%s\nimage=ghcr.io/%s\n' "$version" "${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"

  linux:
    needs: [ci, names]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      TAG: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - run: docker build --tag "$TAG" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - run: docker push "$TAG"
      - run: docker build --target binary --output out . && tar -czf "scaleguard-linux-$ARCH.tar.gz" -C out scaleguard
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: scaleguard-*.tar.gz

  macos:
    needs: [ci, names]
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: cargo build --locked --release && tar -czf scaleguard-darwin-arm64.tar.gz -C target/release scaleguard
      - uses: actions/upload-artifact@v4
        with:
          name: darwin-arm64
          path: scaleguard-*.tar.gz

  publish:
    needs: [names, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - name: Join both images under one tag
        run: docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Publish the chart and render the manifest, with that image
        run: |
          sed -i -e '/# No image is published/d' -e "s|repository: scaleguard|repository: $IMAGE|" deploy/chart/values.yaml
          scripts/render-manifest.sh > dist/scaleguard.yaml
          helm package deploy/chart --destination dist
          helm push "dist/scaleguard-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Create the release
        working-directory: dist
        run: |
          sha256sum -- scaleguard* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
