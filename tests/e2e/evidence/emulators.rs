//! Azure's store against Azurite, and the recipe for AWS against moto. `.ci/run` installs both, and the `aws` program.

use std::{net::TcpStream, path::Path, process::Command};

use sandbox::{Object, Options, Process, Provider, TIMEOUT, free_port, poll};
use serde_json::Value;

use super::{LAST_WORDS, Scene};
use crate::chart::tools::{documents, outcome, read, run};

async fn serve(command: &mut Command, port: u16, log: &Path) -> Process {
    let process = Process::spawn(command, log).unwrap();
    poll(TIMEOUT, async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await.expect("the emulator listens");
    process
}

/// Creates the container `logs` with the account's key, which the product itself never does.
fn create_container(port: u16, key: &[u8]) {
    let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&jiff::Timestamp::now()).unwrap();
    let headers = format!("x-ms-date:{date}\nx-ms-version:2021-08-06\n");
    let signed = format!("PUT{}{headers}/acme/acme/logs\nrestype:container", "\n".repeat(12));
    let signature = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key), signed.as_bytes());
    let mut curl = Command::new("curl");
    curl.args(["--fail-with-body", "--silent", "--noproxy", "*", "--request", "PUT"]);
    curl.args(
        headers
            .lines()
            .chain([&*format!("Authorization: SharedKey acme:{}", base64(signature.as_ref()))])
            .flat_map(|it| ["--header", it]),
    );
    run(curl.arg(format!("http://127.0.0.1:{port}/acme/logs?restype=container")));
}

fn base64(bytes: &[u8]) -> String {
    serde_json::to_value(k8s_openapi::ByteString(bytes.into())).unwrap().as_str().unwrap().into()
}

#[tokio::test]
#[ignore = "needs azurite-blob on PATH"]
async fn an_archive_goes_to_azure_and_comes_back() {
    let (world, port, key) = (Options::new(Provider::Gardener).captures().start().await, free_port(), base64(b"dummy"));
    let mut azurite = Command::new("azurite-blob");
    azurite.args(["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--blobHost=127.0.0.1"]);
    azurite.arg(format!("--blobPort={port}")).env("AZURITE_ACCOUNTS", format!("acme:{key}"));
    let _azurite = serve(&mut azurite, port, &world.scratch_path("azurite.log")).await;
    let store = format!("--evidence-store=az://logs/prod?account=acme&endpoint=http://127.0.0.1:{port}/acme");
    let keys = [("AZURE_STORAGE_ACCOUNT_KEY", key.as_str())];
    create_container(port, b"dummy");
    let scene = Scene::on(world, &[&store], &keys).await;
    let _collector = scene.run_collector().await;

    scene.fail_and_drain().await;

    scene.site.until_told(&scene.machine, "EvidenceKept", "Kept in the store").await;
    scene.release().await;
    scene.ann.collect(&scene.machine.node, &keys).await.assert_has("store/*/main/0.log", &[LAST_WORDS]);
}

#[tokio::test]
#[ignore = "needs moto_server and aws on PATH"]
async fn the_aws_recipe_saves_the_console_and_one_snapshot_and_deletes_only_expired_ones() {
    let (home, port) = (tempfile::tempdir().unwrap(), free_port());
    let mut moto = Command::new("moto_server");
    let _moto = serve(moto.args(["-H", "127.0.0.1", "-p", &port.to_string()]), port, &home.path().join("log")).await;
    let with_keys = |program: &str| {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", home.path())
            .envs(sandbox::Bucket::KEYS);
        command.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")).env("AWS_DEFAULT_REGION", "eu-west-1");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    };
    let aws = |line: &str| run(with_keys("aws").args(line.split(' ')).arg("--output=text")).trim().to_owned();
    let recipe = documents(&read("config/steps/aws.yaml"));
    let run_pod = |pod: &Value, told: &[(&str, &str)]| {
        let (container, mut bash) = (&pod["spec"]["containers"][0], with_keys("bash"));
        for variable in container.items("/env").iter().filter(|it| it["name"] != "HOME") {
            let path = variable.text("/valueFrom/fieldRef/fieldPath");
            let told =
                told.iter().find(|(key, _)| path == format!("metadata.annotations['step.machine-preserver.io/{key}']"));
            bash.env(variable.text("/name"), told.map_or(variable.text("/value"), |(_, value)| value));
        }
        outcome(bash.args(["-c", container.text("/command/2")]))
    };
    let instance = aws("ec2 run-instances --image-id ami-12c6146b --query Instances[0].InstanceId");
    aws("s3 mb s3://logs");
    let step = |id: &str, case, deadline| {
        let told = [("case", case), ("capture", "20300101-030000"), ("deadline", deadline), ("upload", "s3://logs/c")];
        run_pod(&recipe[1]["template"], &[&told[..], &[("provider-id", id)]].concat())
    };
    let tagged = || {
        aws(
            "ec2 describe-snapshots --filters Name=tag-key,Values=machine-preserver.io/case --query Snapshots[].Tags[].Value",
        )
    };

    let log = step(&format!("aws:///eu-west-1a/{instance}"), "old", "2020-01-01T03:00:00Z").unwrap();
    assert_eq!(step(&format!("aws:///eu-west-1/{instance}"), "old", "2020-01-01T03:00:00Z").unwrap(), log);
    step(&format!("aws:///eu-west-1a/{instance}"), "new", "2120-01-01T03:00:00Z").unwrap();
    assert!(step("aws:///x/$(reboot)", "bad", "").unwrap_err().contains("no instance on AWS"));

    assert!(log.starts_with(&aws("s3 cp s3://logs/c/console.log -")) && log.contains("root disk is snap-"), "{log}");
    assert_eq!(tagged().matches("2020-01-15T03:00:00Z").count(), 1);
    run_pod(&recipe[2]["spec"]["jobTemplate"]["spec"]["template"], &[]).unwrap();
    assert_eq!(tagged(), "new\t20300101-030000\t2120-01-15T03:00:00Z");
}
