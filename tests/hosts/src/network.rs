//! The hosts' network. It has no way out, and nothing of it is in the machine's own network namespace.
//!
//! The control plane's host has the bridge, and routes between the workers' pods. It also answers at the address of
//! the Service `kubernetes`, and gives the pods that name in DNS. No kube-proxy runs, so no other Service works.

use std::process::Command;

use anyhow::Result;

use crate::{command::output, host::Host, requirements::PATH};

pub const CONTROL_PLANE: &str = "10.95.0.254";
pub const SERVICES: &str = "10.96.0.0/24";
pub const DOMAIN: &str = "cluster.local";
const KUBERNETES_SERVICE: &str = "10.96.0.1";

pub fn worker_address(number: u8) -> String {
    format!("10.95.0.{number}")
}

pub fn pod_range(number: u8) -> String {
    format!("10.97.{number}.0/24")
}

pub fn make_bridge(control_plane: &Host) -> Result<()> {
    // Without a fixed MAC, a bridge takes that of a port, and changes it when the port's host dies.
    control_plane.run(&format!(
        "ip link set lo up
         ip link add switch address 02:00:00:00:00:01 up type bridge
         ip address add {CONTROL_PLANE}/24 dev switch
         ip address add {KUBERNETES_SERVICE}/32 dev switch
         echo 1 >/proc/sys/net/ipv4/ip_forward"
    ))?;
    Ok(())
}

pub fn start_name_server(control_plane: &Host) -> Result<()> {
    control_plane.start(
        "dnsmasq",
        &[
            "--no-daemon",
            "--user=root",
            "--group=root",
            "--conf-file=/dev/null",
            "--no-hosts",
            "--no-resolv",
            "--local=/#/",
            &format!("--host-record=kubernetes.default.svc.{DOMAIN},{KUBERNETES_SERVICE}"),
            "--log-queries",
        ],
    )
}

pub fn connect(control_plane: &Host, worker: &Host, number: u8) -> Result<()> {
    let (port, address, pods) = (&worker.name, worker_address(number), pod_range(number));
    // Only the machine knows both hosts. Each end is made in its host's namespace.
    let [here, there] = [control_plane, worker].map(Host::process_id);
    let link = format!("link add {port} netns {here} type veth peer name eth0 netns {there}");
    output(Command::new("ip").args(link.split(' ')).env("PATH", PATH))?;
    control_plane.run(&format!("ip link set {port} master switch up; ip route add {pods} via {address}"))?;
    worker.run(&format!(
        "ip link set lo up
         ip link set eth0 up
         ip address add {address}/24 dev eth0
         ip route add default via {CONTROL_PLANE}"
    ))?;
    Ok(())
}
