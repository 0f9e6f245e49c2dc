//! Runs a kubeconfig's login program. kube would run it three times for each client, and it may ask for a password.

use std::{
    io::IsTerminal,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::object::to_json;

#[derive(Deserialize)]
struct Answer {
    status: Granted,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Granted {
    expiration_timestamp: Option<Timestamp>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Puts what a user's login program grants in its place, if it has one. Returns when that expires.
pub async fn log_in(user: &mut AuthInfo) -> anyhow::Result<Option<Timestamp>> {
    let Some(exec) = user.exec.take().filter(|_| user.token.is_none() && user.token_file.is_none()) else {
        return Ok(None);
    };
    let program = exec.command.clone().unwrap_or_default();
    let granted = tokio::task::spawn_blocking(move || run(&exec)).await?.with_context(|| {
        format!(
            "cannot get credentials from the kubeconfig's exec plugin {program:?}. In the controller's image, which \
             has no other program, use a kubeconfig with a token, a tokenFile or a client certificate"
        )
    })?;
    user.token = granted.token.map(Into::into);
    if let Some((certificate, key)) = granted.client_certificate_data.zip(granted.client_key_data) {
        let base64 = |pem: String| to_json(&ByteString(pem.into_bytes())).as_str().map(str::to_owned);
        (user.client_certificate_data, user.client_key_data) = (base64(certificate), base64(key).map(Into::into));
    }
    Ok(granted.expiration_timestamp)
}

fn run(exec: &ExecConfig) -> anyhow::Result<Granted> {
    let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let spec = json!({"interactive": interactive, "cluster": exec.cluster});
    let request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = exec.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value")));
    let output = Command::new(exec.command.as_ref().context("it has no command")?)
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    // A parser's error could quote the credentials.
    let answer = serde_saphyr::from_slice::<Answer>(&output.stdout).ok();
    Ok(answer.context("it did not print an ExecCredential")?.status)
}
