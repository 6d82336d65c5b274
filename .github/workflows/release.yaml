name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: Check that the tag, the crates and the chart agree
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          grep -Fx "appVersion: $version" deploy/chart/Chart.yaml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  images:
    needs: [ci, version]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    env:
      REGISTRY: ${{ needs.version.outputs.registry }}
      TAG: ${{ needs.version.outputs.version }}-${{ matrix.arch }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for part in webhook sidecar; do
            docker build --file deploy/Dockerfile --target "$part" --tag "$REGISTRY/mountguard-$part:$TAG" .
            docker push "$REGISTRY/mountguard-$part:$TAG"
          done

  plugin:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, platform: darwin-amd64, target: x86_64-apple-darwin}
          - {runner: macos-15, platform: darwin-arm64, target: aarch64-apple-darwin}
          - {runner: windows-2025, platform: windows-amd64, target: x86_64-pc-windows-msvc, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.platform }}
      PROGRAM: kubectl-mountguard${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET"
      # On Linux it keeps the system's resolver, which a static glibc would lose.
      - run: |
          cargo +1.95 build --locked --release --target "$TARGET" --package mountguard-cli
          tar -czf "kubectl-mountguard-$PLATFORM.tar.gz" LICENSE -C "target/$TARGET/release" "$PROGRAM"
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.platform }}
          path: kubectl-mountguard-*.tar.gz

  publish:
    needs: [version, images, plugin]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      REGISTRY: ${{ needs.version.outputs.registry }}
      VERSION: ${{ needs.version.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {pattern: plugin-*, merge-multiple: true, path: dist}
      - name: Join the images of both architectures
        run: |
          docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for part in webhook sidecar; do
            image=$REGISTRY/mountguard-$part:$VERSION
            docker buildx imagetools create --tag "$image" "$image"-{amd64,arm64}
          done
      - name: Push the chart, which now has images to point at
        run: |
          sed -i "s|^  registry: \"\"$|  registry: $REGISTRY|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm push "dist/mountguard-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Make the release
        run: |
          downloads=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME
          deploy/krew/render "$VERSION" "$downloads" dist >dist/mountguard.yaml
          (cd dist && sha256sum -- *.tar.gz *.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
