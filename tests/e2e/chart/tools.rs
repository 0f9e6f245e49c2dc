//! Runs helm and the other programs, and reads what they print.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use sandbox::{Object, Program, World};
use serde_json::Value;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/machine-preserver");
pub const PRESERVE: &str = "machine-preserver.io/preserve";

pub fn path(in_repository: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(in_repository)
}

pub fn read(in_repository: &str) -> String {
    std::fs::read_to_string(path(in_repository)).unwrap_or_else(|error| panic!("{in_repository}: {error}"))
}

/// Every file under a directory.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}

/// The standard output of a command that succeeds, or all the output of one that fails.
pub fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(out + &error) }
}

pub fn run(command: &mut Command) -> String {
    outcome(command).unwrap_or_else(|output| panic!("{command:?} failed:\n{output}"))
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_str_multiple(yaml).unwrap();
    all.into_iter().filter(|document| !document.is_null()).collect()
}

pub fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "objects of the kind {kind}");
    found[0]
}

pub fn promtool(arguments: &[&str]) -> Command {
    let mut command = Command::new(Program::Promtool.path());
    command.args(arguments);
    command
}

/// `helm template`, with values as `--set` takes them.
pub fn try_render(namespace: &str, values: &[&str]) -> Result<Vec<Value>, String> {
    let mut command = Command::new(Program::Helm.path());
    command.args(["template", "release", CHART, "--include-crds", "--kube-version=1.30.0", "--namespace", namespace]);
    outcome(command.args(values.iter().flat_map(|value| ["--set", value]))).map(|yaml| documents(&yaml))
}

pub fn render(namespace: &str, values: &[&str]) -> Vec<Value> {
    try_render(namespace, values).unwrap_or_else(|output| panic!("{values:?} were refused:\n{output}"))
}

/// The objects for the shoot, from among those of the Gardener preset.
pub fn shoot_objects(objects: &[Value]) -> String {
    let name = only(objects, "ManagedResource").text("/spec/secretRefs/0/name");
    let secret = objects.iter().find(|object| object["kind"] == "Secret" && object.name() == name).unwrap();
    let data: k8s_openapi::ByteString = serde_json::from_value(secret["data"]["objects.yaml"].clone()).unwrap();
    String::from_utf8(data.0).unwrap()
}

/// helm as the admin of a world's control cluster, in its namespace.
pub fn helm(world: &World, arguments: &[&str]) -> Command {
    let mut command = Command::new(Program::Helm.path());
    command.env("KUBECONFIG", world.control_plane().kubeconfig(world.namespace()));
    command.env("KUBECACHEDIR", world.scratch_path("kube-cache"));
    command.args(arguments).args(["--namespace", world.namespace()]);
    command
}
