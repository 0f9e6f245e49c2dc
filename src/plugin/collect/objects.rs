//! The Node, the Machine and their Events.

use serde_json::Value;

use super::source::{Source, TIME_IS_UP};
use crate::{
    api::{Meta, Resource},
    capture::{Archive, pods::events_in, redact},
};

const NODE: &str = "node.json";
const MACHINE: &str = "machine.json";

impl Source<'_> {
    /// Adds the Node, or what the case file kept of it. Returns whether it is still there.
    pub(super) async fn node(&self, name: Option<&str>, archive: &mut Archive) -> bool {
        let found = match name {
            Some(name) => self.object(&Resource::NODES, name).await,
            None => Err("the machine has no Node".into()),
        };
        let why = match found {
            Ok(node) => {
                archive.add_json(&[NODE], &node);
                return true;
            }
            Err(why) => why,
        };
        archive.lacks(&[NODE], why);
        if let Some(kept) = self.case().and_then(|case| case.snapshots.iter().rev().find_map(|it| it.node.as_ref())) {
            archive.add_json(&["node.kept.json"], kept);
        }
        false
    }

    pub(super) async fn events_of(&self, resource: &Resource, name: Option<&str>) -> Archive {
        let Some(name) = name else { return Archive::default() };
        let about = format!("involvedObject.kind={},involvedObject.name={name}", resource.kind);
        let (events, file) = (resource.events().with_fields(&about), format!("{}.json", resource.kind.to_lowercase()));
        let listed = self
            .in_time(async { Ok(events_in(self.api(), events, file.clone(), &|it| Some(redact::object(it))).await) });
        listed.await.unwrap_or_else(|why| Archive::lacking(&["events", &file], why))
    }

    /// The Machine with its Events, where this cluster has it. `machine` is its namespace and name.
    pub(super) async fn machine(&self, machine: Option<(&str, &str)>) -> Archive {
        let mut archive = Archive::default();
        let Some((namespace, name)) = machine else {
            archive.lacks(&[MACHINE], "only a hold or a case file says which machine a node has");
            return archive;
        };
        let resource = match tokio::time::timeout(self.time_left(), self.session.scope.machine_kind(namespace)).await {
            Ok(Ok(Some(resource))) => Ok(resource),
            Ok(Ok(None)) => Err(format!(
                "this cluster has no Machines. If there is a pool manager, its cluster has {namespace}/{name}"
            )),
            Ok(Err(error)) => Err(format!("{error:#}")),
            Err(_) => Err(TIME_IS_UP.into()),
        };
        let found = match resource {
            Ok(resource) => {
                archive.absorb(self.events_of(&resource, Some(name)).await);
                self.object(&resource, name).await
            }
            Err(why) => Err(why),
        };
        match found {
            Ok(machine) => archive.add_json(&[MACHINE], &machine),
            Err(why) => archive.lacks(&[MACHINE], why),
        }
        archive
    }

    async fn object(&self, resource: &Resource, name: &str) -> Result<Value, String> {
        let text = self.in_time(self.api().get(resource, name)).await?.ok_or("it is gone")?;
        let created = Meta::of(&text).ok().and_then(|meta| meta.created);
        // Clouds name nodes after addresses, which they use again.
        if created.zip(self.case().and_then(|case| case.end.as_ref())).is_some_and(|(created, end)| created > end.at) {
            return Err("it is gone, and another has its name now".into());
        }
        serde_json::from_str(&text).map(redact::object).map_err(|error| error.to_string())
    }
}
