//! `cargo demo`: the real controller in the sandbox, with a commentary on what is observed.

mod build;
mod story;

use std::path::Path;

use anyhow::Result;
use clap::Parser;

use crate::{Controller, Options, Program, Provider, Proxy, World};

/// Shows machine-preserver at work, on a real API server beside a simulated pool manager.
#[derive(Parser)]
#[command(name = "cargo demo", bin_name = "cargo demo")]
struct Arguments {
    /// The pool manager to simulate.
    #[arg(long, value_enum, default_value = "gardener")]
    provider: Provider,
    /// Leave everything running afterwards, until Ctrl-C.
    #[arg(long)]
    stay: bool,
}

pub async fn run() -> Result<()> {
    let arguments = Arguments::parse();
    let binary = build::controller()?;

    println!("\nStarting etcd and kube-apiserver, with a simulated {} and cloud.", manager(arguments.provider));
    let options = Options { namespace: Some("demo".into()), ..Options::new(arguments.provider).dedicated().captures() };
    let world = World::try_start(options).await?;
    let proxy = Proxy::start(world.target_plane());
    let controller = world.controller(&binary).target_through(&proxy).start().await;
    println!("machine-preserver is running under its own RBAC, and has proven that its guard is in force.");

    story::tell(&world, &binary, &proxy).await;
    if arguments.stay {
        invite(&world, &controller, &binary);
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

fn manager(provider: Provider) -> &'static str {
    match provider {
        Provider::Gardener => "machine-controller-manager",
        Provider::ClusterApi => "Cluster API",
        Provider::Karpenter => "Karpenter",
        Provider::Nodes => "cluster-autoscaler",
    }
}

fn invite(world: &World, controller: &Controller, binary: &Path) {
    let kubectl = Program::Kubectl.path();
    let [kubectl, plugins] = [&kubectl, binary].map(|program| program.parent().unwrap_or(program).display());
    println!(
        "
The sandbox stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={plugins}:{kubectl}:$PATH
  kubectl get nodes -L machine-preserver.io/preserved
  kubectl annotate node NODE machine-preserver.io/preserve=when-failed
  kubectl patch node NODE --subresource status -p '{{\"status\":{{\"conditions\":[{failure}]}}}}'
  curl http://{address}/metrics",
        kubeconfig = world.kubeconfig().display(),
        failure = r#"{"type":"Ready","status":"False","lastTransitionTime":"TIME"}"#
            .replace("TIME", &crate::object::stamp(jiff::Timestamp::now() - world.failure_age())),
        address = controller.address(),
    );
}
