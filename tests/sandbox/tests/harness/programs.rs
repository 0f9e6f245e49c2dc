//! Finding and installing programs, against stand-ins for the installers and a local download server.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use axum::Router;
use axum::routing::get;
use sandbox::{Program, Programs};
use tempfile::{TempDir, tempdir};

fn programs(home: &TempDir, envtest_index: String) -> Programs {
    let (search, cache) = (vec![home.path().join("path")], home.path().join("cache"));
    Programs { search, cache, version: "1.30.3".into(), exact: true, envtest_index }
}

fn write_script(file: &Path, body: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    // Through another process: a file that a sibling test's fork still has open for writing cannot be run.
    let mut shell = Command::new("sh");
    assert!(
        shell.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#]).arg(file).arg(body).status().unwrap().success()
    );
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Serves an index and an archive of 1.30.2 for every platform, and returns the index's address.
async fn serve_envtest(home: &TempDir, corrupt: bool) -> String {
    for name in ["etcd", "kube-apiserver", "kubectl"] {
        write_script(&home.path().join("controller-tools/envtest").join(name), "true");
    }
    let mut archive =
        Command::new("tar").args(["-czf", "-", "controller-tools"]).current_dir(home).output().unwrap().stdout;
    let digest = ring::digest::digest(&ring::digest::SHA512, &archive);
    let hash = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
    archive.extend(corrupt.then_some(0));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let release = |version: &str, file: &str| {
        let entry = |platform| {
            format!("    envtest-{version}-{platform}.tar.gz: {{hash: {hash}, selfLink: '{base}/{file}'}}\n")
        };
        format!("  {version}:\n{}", ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"].map(entry).concat())
    };
    let index = ["releases:\n", &release("v1.30.0", "old"), &release("v1.30.2", "archive"), &release("v1.31.9", "new")]
        .concat();
    let routes = Router::new().route("/index", get(|| async { index })).route("/archive", get(|| async { archive }));
    tokio::spawn(axum::serve(listener, routes).into_future());
    format!("{base}/index")
}

#[test]
fn parallel_callers_install_once_from_conda_forge() {
    let stand_ins = [
        ("micromamba", r#"for last; do :; done; mkdir -p "$last/bin"; : > "$last/bin/kube-apiserver""#),
        (
            "pixi",
            r#"for last; do :; done; [ "$1" = add ] || exit 0; bin="${last%/*}/.pixi/envs/default/bin"; mkdir -p "$bin"; : > "$bin/kube-apiserver""#,
        ),
    ];
    for (installer, effect) in stand_ins {
        let home = tempdir().unwrap();
        write_script(&home.path().join("path").join(installer), &format!("echo \"$@\" >> \"$0.calls\"\n{effect}"));
        write_script(&home.path().join("path/kube-apiserver"), "echo Kubernetes v1.34.3");
        let programs = programs(&home, String::new());
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert!(programs.get(Program::ApiServer).unwrap().starts_with(&programs.cache)));
            }
        });
        let calls = fs::read_to_string(home.path().join(format!("path/{installer}.calls"))).unwrap();
        assert_eq!((calls.matches("kubernetes-server=1.30.3").count(), calls.matches("conda-forge").count()), (1, 1));
    }
}

#[test]
fn an_installation_that_failed_half_way_is_not_used() {
    let home = tempdir().unwrap();
    write_script(
        &home.path().join("path/conda"),
        r#"for last; do :; done; mkdir -p "$last/bin"; : > "$last/bin/helm"; exit 1"#,
    );
    let programs = programs(&home, String::new());
    assert!(programs.get(Program::Helm).is_err());
    assert!(programs.get(Program::Helm).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn without_an_installer_envtest_gives_all_but_the_controller_manager() {
    let home = tempdir().unwrap();
    let programs = programs(&home, serve_envtest(&home, false).await);
    for program in [Program::ApiServer, Program::Etcd, Program::Kubectl] {
        assert!(Command::new(programs.get(program).unwrap()).status().unwrap().success());
    }
    assert_eq!(programs.controller_manager().unwrap(), None);
    let advice = format!("{:#}", programs.get(Program::Helm).unwrap_err());
    assert!(advice.contains("micromamba create -p DIR -c conda-forge kubernetes-helm"), "{advice}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_archive_with_the_wrong_checksum_is_not_unpacked() {
    let home = tempdir().unwrap();
    let programs = programs(&home, serve_envtest(&home, true).await);
    let error = format!("{:#}", programs.get(Program::Etcd).unwrap_err());
    assert!(error.contains("checksum") && error.contains("KUBEBUILDER_ASSETS"), "{error}");
    assert_eq!(fs::read_dir(&programs.cache).unwrap().count(), 1, "only the lock is left");
}
