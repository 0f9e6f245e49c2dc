# A tag vX.Y.Z makes a draft release with the programs, the charts and the krew manifest. The image is pushed only with
# the variable IMAGE_REPOSITORY (HOST/PATH) and the secrets REGISTRY_USER and REGISTRY_PASSWORD, and the charts then
# name it. With the variable CHART_REPOSITORY (HOST/PATH) too, each chart is pushed to HOST/PATH/ITS-NAME, from where
# Gardener can take the extension's. That must not be the image's own path.
name: Release
on:
  push:
    tags: ['v*']
permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: The tag is the package's version
      run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  ci:
    needs: version
    uses: ./.github/workflows/ci.yaml

  programs:
    needs: ci
    strategy:
      matrix:
        include:
        - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, platform: linux-amd64}
        - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, platform: linux-arm64}
        - {runner: macos-15, target: x86_64-apple-darwin, platform: darwin-amd64}
        - {runner: macos-15, target: aarch64-apple-darwin, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.platform }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - if: runner.os == 'Linux'
      run: sudo apt-get update && sudo apt-get install --yes musl-tools
    - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET"
    - run: |
        cargo +1.95 install --locked --path . --target "$TARGET" --root dist --no-track
        cp LICENSE dist/bin
        (cd dist/bin && tar -czf "../machine-preserver-$GITHUB_REF_NAME-$PLATFORM.tar.gz" -- *)
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.platform }}
        path: dist/*.tar.gz

  image:
    needs: programs
    if: vars.IMAGE_REPOSITORY != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    env:
      IMAGE: ${{ vars.IMAGE_REPOSITORY }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v4
      with:
        pattern: linux-*
        path: dist
    - run: |
        for platform in dist/linux-*; do tar -xzf "$platform"/*.tar.gz -C "$platform"; done
        config/stage-image.sh target/image dist/linux-*/machine-preserver
    - uses: docker/setup-buildx-action@v3
    - env:
        REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
    - run: |
        docker buildx build --platform linux/amd64,linux/arm64 --build-context files=target/image \
          --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .

  release:
    needs: [programs, image]
    # The charts must not name an image whose push has failed. One that was skipped they do not name.
    if: ${{ !cancelled() && needs.programs.result == 'success' && contains(fromJSON('["success", "skipped"]'), needs.image.result) }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v4
      with:
        path: dist
        merge-multiple: true
    - name: Package the charts
      env:
        IMAGE: ${{ needs.image.result == 'success' && vars.IMAGE_REPOSITORY || '' }}
      run: config/package-charts.sh dist "$IMAGE"
    - name: Push the charts
      if: needs.image.result == 'success' && vars.CHART_REPOSITORY != ''
      env:
        CHARTS: ${{ vars.CHART_REPOSITORY }}
        REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        helm registry login "${CHARTS%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
        for chart in dist/*.tgz; do helm push "$chart" "oci://$CHARTS"; done
    - run: config/krew/render.sh "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" dist >dist/preserve.yaml
    - run: sha256sum -- *.tar.gz *.tgz >SHA256SUMS
      working-directory: dist
    - env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
