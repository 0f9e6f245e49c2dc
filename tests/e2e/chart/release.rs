//! The workflows, and the charts that a release publishes.

use std::process::Command;

use sandbox::Program;

use super::tools::{files, outcome, path, run};

#[test]
fn the_workflows_pass_actionlint() {
    run(Command::new(Program::Actionlint.path()).args(files(&path(".github/workflows"))).current_dir(path("")));
}

#[test]
fn every_packaged_chart_names_the_image_that_was_pushed() {
    let (helm, packages) = (Program::Helm.path(), tempfile::tempdir().unwrap());
    let search = format!("{}:{}", helm.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let package = |repository| {
        let mut script = Command::new(path("config/package-charts.sh"));
        outcome(script.env("PATH", &search).arg(packages.path()).arg(repository))
    };
    assert!(package("images.test/preserver:1.0").unwrap_err().contains("without a tag"));

    package("images.test:5000/team/preserver").unwrap();
    assert_eq!(files(packages.path()).len(), path("charts").read_dir().unwrap().count());
    for chart in files(packages.path()) {
        let objects = run(Command::new(&helm).args(["template", "--kube-version=1.30.0"]).arg(&chart));
        let images: Vec<_> = objects.lines().filter(|line| line.trim_start().starts_with("image:")).collect();
        let pushed = concat!("images.test:5000/team/preserver:", env!("CARGO_PKG_VERSION"));
        assert!(!images.is_empty() && images.iter().all(|line| line.contains(pushed)), "{chart:?}: {images:?}");
    }
}
