//! The flags that say where to look.

use crate::{api::Access, hold::Carrier, installation::dns_label};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    #[command(flatten)]
    pub access: Access,
    /// Work on Machines in place of Nodes. The kubeconfig must lead to the cluster that has them
    #[arg(long, global = true)]
    pub machine: bool,
    /// The namespace of the Machines [default: that of the context]
    #[arg(long, short, global = true, value_name = "NS", value_parser = dns_label)]
    pub namespace: Option<String>,
    /// List the Machines of every namespace. Nodes have none
    #[arg(long, short = 'A', global = true)]
    pub all_namespaces: bool,
    /// The namespace of the case files and the controller's heartbeat [default: machine-preserver or kube-system,
    /// whichever has the heartbeat]
    #[arg(long, global = true, value_name = "NS", value_parser = dns_label)]
    pub case_namespace: Option<String>,
}

impl Cluster {
    /// What a name without a prefix stands for.
    pub fn usual_carrier(&self) -> Carrier {
        if self.machine { Carrier::Machine } else { Carrier::Node }
    }
}
