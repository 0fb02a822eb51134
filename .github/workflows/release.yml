# A tag such as v0.1.0 publishes the archives and both images, for amd64 and arm64.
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
  check:
    uses: ./.github/workflows/ci.yml

  build:
    needs: check
    strategy:
      matrix:
        include:
          - { processor: amd64, host: ubuntu-24.04 }
          - { processor: arm64, host: ubuntu-24.04-arm }
    runs-on: ${{ matrix.host }}
    permissions:
      contents: read
      packages: write
    env:
      PROCESSOR: ${{ matrix.processor }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # On the Debian of the bridge's image, whose C library is older than this host's.
      - name: Make the archive
        run: |
          docker run --rm --volume "$PWD:/source" --workdir /source rust:1.95-slim-bookworm deploy/package archives
          mkdir unpacked
          # This fails unless the tag is the version in Cargo.toml.
          tar --extract --file "archives/gangway-${GITHUB_REF_NAME#v}-$(uname -m)-linux.tar.gz" --directory unpacked \
            --strip-components 1 --wildcards '*/gangway' '*/gangway-runner'
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Make and push the images
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,} tag=${GITHUB_REF_NAME#v}-$PROCESSOR
          docker build --file images/bridge/Dockerfile --target prebuilt --tag "$image:$tag" unpacked
          docker tag "$(unpacked/gangway build-image)" "$image-sandbox:$tag"
          docker push "$image:$tag"
          docker push "$image-sandbox:$tag"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.processor }}
          path: archives

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: archives
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Give each image one name for both processors
        run: |
          version=${GITHUB_REF_NAME#v}
          for image in "ghcr.io/${GITHUB_REPOSITORY,,}"{,-sandbox}; do
            docker buildx imagetools create --tag "$image:$version" "$image:$version"-{amd64,arm64}
          done
      - run: gh release create "$GITHUB_REF_NAME" archives/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
