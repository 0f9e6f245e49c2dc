//! The krew manifest of a release.

use std::{path::Path, process::Command};

use sandbox::Object;
use serde_json::Value;

const SHA256_OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

#[test]
fn the_manifest_names_each_archive_with_its_checksum_and_is_not_made_without_them() {
    let archives = Path::new(env!("CARGO_TARGET_TMPDIR")).join("krew");
    std::fs::create_dir_all(&archives).unwrap();
    for platform in ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"] {
        std::fs::write(archives.join(format!("machine-preserver-v1.2.3-{platform}.tar.gz")), "").unwrap();
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/krew/render.sh");
    let render = |tag| Command::new(&script).args(["https://example.com/repo", tag]).arg(&archives).output().unwrap();
    assert!(!render("v9.9.9").status.success());

    let text = String::from_utf8(render("v1.2.3").stdout).unwrap();
    let manifest: Value = serde_saphyr::from_str(&text).unwrap();
    assert!(!text.contains('@') && manifest.items("/spec/platforms").len() == 4, "{text}");
    for platform in manifest.items("/spec/platforms") {
        assert_eq!(platform.text("/sha256"), SHA256_OF_NOTHING);
        assert!(crate::support::PLUGIN.ends_with(platform.text("/bin")));
    }
}
