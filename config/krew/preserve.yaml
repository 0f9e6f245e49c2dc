# render.sh fills in the words between @ signs from a release's archives.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: preserve
spec:
  version: "@TAG@"
  homepage: "@HOMEPAGE@"
  shortDescription: Hold a failed node for debugging
  description: |
    Keeps a failed or suspicious node, and its VM, from being deleted until a
    deadline or a release, while its pool keeps working. Lists, extends and
    releases holds, and shows their case files after the node is gone.
  caveats: |
    The machine-preserver controller must run for the cluster. Check with:
      kubectl preserve doctor
  platforms:
  - selector: {matchLabels: {os: linux, arch: amd64}}
    uri: "@HOMEPAGE@/releases/download/@TAG@/machine-preserver-@TAG@-linux-amd64.tar.gz"
    sha256: "@linux-amd64@"
    files: [{from: kubectl-preserve, to: .}, {from: LICENSE, to: .}]
    bin: kubectl-preserve
  - selector: {matchLabels: {os: linux, arch: arm64}}
    uri: "@HOMEPAGE@/releases/download/@TAG@/machine-preserver-@TAG@-linux-arm64.tar.gz"
    sha256: "@linux-arm64@"
    files: [{from: kubectl-preserve, to: .}, {from: LICENSE, to: .}]
    bin: kubectl-preserve
  - selector: {matchLabels: {os: darwin, arch: amd64}}
    uri: "@HOMEPAGE@/releases/download/@TAG@/machine-preserver-@TAG@-darwin-amd64.tar.gz"
    sha256: "@darwin-amd64@"
    files: [{from: kubectl-preserve, to: .}, {from: LICENSE, to: .}]
    bin: kubectl-preserve
  - selector: {matchLabels: {os: darwin, arch: arm64}}
    uri: "@HOMEPAGE@/releases/download/@TAG@/machine-preserver-@TAG@-darwin-arm64.tar.gz"
    sha256: "@darwin-arm64@"
    files: [{from: kubectl-preserve, to: .}, {from: LICENSE, to: .}]
    bin: kubectl-preserve
