//! A host with containerd and a kubelet.

use std::fs;

use anyhow::Result;
use serde_json::json;

use crate::command::until;
use crate::{footprint::Footprint, host::Host, images, network, source};

/// The node label that names the pool. All workers are in one.
pub const POOL_LABEL: &str = "hosts.test/pool";

pub struct Worker {
    host: Host,
    number: u8,
}

impl Worker {
    pub(crate) fn name_of(number: u8) -> String {
        format!("worker-{number}")
    }

    /// Starts all but the kubelet.
    pub(crate) async fn power_on(footprint: &Footprint, control_plane: &Host, number: u8) -> Result<Self> {
        let host = Host::power_on(footprint, &Self::name_of(number)).await?;
        network::connect(control_plane, &host, number)?;

        let addresses = json!({"type": "host-local", "subnet": network::pod_range(number)});
        let bridge = json!({"type": "bridge", "isDefaultGateway": true, "ipam": addresses});
        let pod_network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]});
        host.run(&format!("mkdir /etc/cni; echo '{pod_network}' >/etc/cni/pods.conflist"))?;
        for file in ["containerd.toml", "kubelet.yaml"] {
            fs::copy(source("config").join(file), footprint.shared(file))?;
            host.run(&format!("cp /shared/{file} /etc"))?;
        }
        host.start("containerd", &["--config=/etc/containerd.toml"])?;
        until("containerd answers", async || host.run("ctr version").map(Some)).await?;
        images::import(&host)?;
        Ok(Self { host, number })
    }

    /// The name of the host, and of its Node.
    pub fn name(&self) -> &str {
        &self.host.name
    }

    pub fn start_kubelet(&self) -> Result<()> {
        self.host.start(
            "kubelet",
            &[
                "--config=/etc/kubelet.yaml",
                &format!("--kubeconfig=/shared/{}.kubeconfig", self.name()),
                &format!("--node-ip={}", network::worker_address(self.number)),
                &format!("--cluster-dns={}", network::CONTROL_PLANE),
                &format!("--cluster-domain={}", network::DOMAIN),
                &format!("--node-labels={POOL_LABEL}=workers"),
            ],
        )
    }

    /// Its containers go on running.
    pub fn kill_kubelet(&self) -> Result<()> {
        self.host.kill("kubelet")
    }

    /// Ends the kubelet, containerd and every container at once, for good.
    pub fn power_off(&mut self) {
        self.host.power_off();
    }

    /// What a person types for a shell on the host.
    pub fn enter_command(&self) -> String {
        format!("nsenter {} bash", self.host.nsenter_arguments())
    }

    /// Runs a shell script on the host, and returns its output.
    pub fn run(&self, script: &str) -> Result<String> {
        self.host.run(script)
    }
}
