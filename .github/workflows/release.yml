name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  binary:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - name: Build it, and check that the tag names its version
        run: |
          binary=$(scripts/build)
          test "$("$binary" --version)" = "kube-hush ${GITHUB_REF_NAME#v}"
          cp "$binary" "kube-hush-linux-${{ matrix.architecture }}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: kube-hush-linux-*

  publish:
    needs: [ci, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Push the image and the chart
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          scripts/image "$repository:$version" image.tar dist/kube-hush-linux-*
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all oci-archive:image.tar "docker://$repository:$version"
          sed -i "s|^  repository: .*|  repository: $repository|" manifests/chart/values.yaml
          helm package manifests/chart --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/kube-hush-$version.tgz" "oci://$repository/charts"
      - name: Publish the binaries, the chart and their checksums
        working-directory: dist
        run: |
          sha256sum kube-hush-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
