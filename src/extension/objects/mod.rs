//! The objects that the extension keeps for one shoot. There is no I/O here.
//!
//! None has the name of an object of the chart's Gardener preset, in the seed or in the shoot. So both can run side by
//! side, sharing the leader's Lease, and the chart can be uninstalled without taking a guard of ours with it.

mod monitoring;
mod object;
mod shoot;
mod workload;

use serde_json::Value;

pub use self::object::{DEPLOYMENTS, MANAGED_BY, MANAGED_RESOURCES, NAME, Object, controller_permissions, provider};
use self::workload::Workload;
use super::{config::Config, gardener::Cluster, seed::Seed};
use crate::{
    api::{Meta, Resource},
    install,
};

pub struct Objects {
    /// The controller's service account in the seed, with its roles.
    pub roles: Vec<Object>,
    /// The Secret for its token in the shoot, and the Secret with the shoot's objects.
    pub secrets: [Object; 2],
    pub managed_resource: Object,
    pub deployment: Object,
    /// What holds can do without, and a seed may not know.
    pub extras: Vec<Object>,
    /// The Job that ends every hold. It exists only while the extension is being turned off.
    pub cleanup: Object,
}

impl Objects {
    pub fn new(seed: &Seed, namespace: &Meta, cluster: &Cluster, config: &Config) -> anyhow::Result<Self> {
        let workload = Workload { namespace, image: &seed.image, pull_secrets: &seed.pull_secrets, cluster, config };
        Self::with(&workload, seed.runbook_url.as_deref())
    }

    fn with(workload: &Workload, runbook_url: Option<&str>) -> anyhow::Result<Self> {
        let Workload { namespace, image, config, .. } = *workload;
        let all = |bodies: &[Value]| -> anyhow::Result<Vec<_>> {
            bodies.iter().map(|body| Object::new(namespace, body)).collect()
        };
        Ok(Self {
            roles: all(&install::account_with(NAME, &namespace.name, controller_permissions(&namespace.name)?))?,
            secrets: [
                Object::new(namespace, &shoot::access())?,
                Object::new(namespace, &shoot::objects(&namespace.name, image, config)?)?,
            ],
            managed_resource: Object::new(namespace, &shoot::managed_resource())?,
            deployment: Object::new(namespace, &workload.deployment())?,
            extras: all(&[vec![workload::autoscaler()], monitoring::objects(runbook_url)].concat())?,
            cleanup: Object::new(namespace, &workload.cleanup())?,
        })
    }

    /// Each kind that is written, with its name if that is the same for every shoot.
    pub fn kinds_and_names() -> anyhow::Result<Vec<(Resource, Option<String>)>> {
        let any = Meta { name: "any".into(), ..Meta::default() };
        let workload = Workload {
            namespace: &any,
            image: "",
            pull_secrets: &[],
            cluster: &Cluster::parse("{}")?,
            config: &Config::default(),
        };
        let Self { roles, secrets, managed_resource, deployment, extras, cleanup } = Self::with(&workload, None)?;
        let all = roles.into_iter().chain(secrets).chain([managed_resource, deployment, cleanup]).chain(extras);
        let general = |Object { mut resource, name, .. }| {
            let name = resource.namespace.take().map(|_| name);
            (resource, name)
        };
        Ok(all.map(general).collect())
    }
}
