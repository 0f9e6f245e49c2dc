//! The images that every worker has: the product's, and a shell.
//!
//! Like a release, this gives a static binary to `config/stage-image.sh` and builds the last stage of the `Dockerfile`.
//! It links the debug build with glibc and uses buildah, where a release links with musl and uses docker.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{binaries, command::output, footprint::Footprint, host::Host, source};

pub const PRODUCT_REPOSITORY: &str = "localhost/machine-preserver";
pub const TAG: &str = "test";
/// busybox. It sleeps unless it is given a command.
pub const SHELL_IMAGE: &str = "localhost/shell:test";
const BUSYBOX: &str = "/bin/busybox";

/// Builds both on a host, where buildah's storage and caches end with the cluster.
pub fn build(footprint: &Footprint, host: &Host) -> Result<()> {
    let product = footprint.shared("images/product");
    output(Command::new(source("../../config/stage-image.sh")).arg(&product).arg(binaries::static_controller()?))?;
    fs::copy(source("../../Dockerfile"), product.join("Dockerfile"))?;
    stage_shell(&footprint.shared("images/shell"))?;
    host.run(&format!(
        r#"mkdir /etc/containers
           echo '{{"default": [{{"type": "insecureAcceptAnything"}}]}}' >/etc/containers/policy.json
           build() {{
             buildah --storage-driver vfs build --isolation chroot --pull-never --tag "$2" \
               --build-context "files=/shared/images/$1" "/shared/images/$1"
             buildah --storage-driver vfs push "$2" "docker-archive:/shared/images/$1.tar:$2"
           }}
           build product {PRODUCT_REPOSITORY}:{TAG}
           build shell {SHELL_IMAGE}"#
    ))?;
    Ok(())
}

/// Gives both to a host's containerd.
pub fn import(host: &Host) -> Result<()> {
    host.run(r#"for image in /shared/images/*.tar; do ctr --namespace k8s.io images import "$image"; done"#).map(drop)
}

fn stage_shell(context: &Path) -> Result<()> {
    let bin = context.join("bin");
    fs::create_dir_all(&bin)?;
    fs::copy(source("config/shell.Dockerfile"), context.join("Dockerfile"))?;
    fs::copy(BUSYBOX, bin.join("busybox"))?;
    for applet in output(Command::new(BUSYBOX).arg("--list"))?.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", bin.join(applet))?;
    }
    Ok(())
}
