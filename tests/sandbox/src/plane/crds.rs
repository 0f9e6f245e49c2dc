//! The pool managers' CRDs: the real ones where they are at hand, else minimal ones of our own.
//!
//! Our own accept any field. `SANDBOX_MINIMAL_CRDS`, if it is set, picks them even where the real ones are at hand.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{Kind, Object};

/// Which pool manager's API a control plane serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Crds {
    None,
    /// MCM 0.62.1.
    Gardener,
    /// MCM 0.61.3, whose schema has no fields for preservation.
    Gardener061,
    /// MCM 0.62.1 on its own, without Gardener's `Cluster`.
    McmAlone,
    ClusterApi,
    ClusterApiV1beta1,
    Karpenter,
}

/// The folder of other projects' files beside the workspace, if it is there.
pub fn reference_directory() -> Option<PathBuf> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2)?;
    Some(workspace.parent()?.join("shared/reference")).filter(|directory| directory.is_dir())
}

impl Crds {
    /// `kind` at the version that is served.
    pub fn served(self, kind: Kind) -> Kind {
        match self {
            Self::ClusterApiV1beta1 => Kind { api_version: "cluster.x-k8s.io/v1beta1", ..kind },
            _ => kind,
        }
    }

    pub(super) fn definitions(self) -> Result<Vec<Value>> {
        let mcm = [Kind::GARDENER_MACHINE, Kind::GARDENER_SET, Kind::GARDENER_DEPLOYMENT, Kind::GARDENER_CLUSTER];
        let capi =
            [Kind::CAPI_MACHINE, Kind::CAPI_SET, Kind::CAPI_DEPLOYMENT, Kind::CAPI_CLUSTER, Kind::CAPI_DRAIN_RULE];
        let (folder, kinds): (_, &[Kind]) = match self {
            Self::None => return Ok(Vec::new()),
            Self::Gardener => ("gardener-v0.62.1", &mcm),
            Self::Gardener061 => ("gardener-v0.61.3", &mcm),
            Self::McmAlone => ("gardener-v0.62.1", &mcm[..3]),
            Self::ClusterApi | Self::ClusterApiV1beta1 => ("cluster-api", &capi),
            Self::Karpenter => ("karpenter", &[Kind::NODE_CLAIM, Kind::NODE_POOL]),
        };
        self.definitions_in(folder, kinds)
    }

    /// Those of further kinds, from Gardener itself.
    pub(crate) fn definitions_of(self, kinds: &[Kind]) -> Result<Vec<Value>> {
        self.definitions_in("gardener-v1.150", kinds)
    }

    fn definitions_in(self, folder: &str, kinds: &[Kind]) -> Result<Vec<Value>> {
        let forced_minimal = std::env::var_os("SANDBOX_MINIMAL_CRDS").is_some_and(|value| !value.is_empty());
        let reference = reference_directory().filter(|_| !forced_minimal);
        let definition = |kind: Kind| {
            let (group, version) = kind.api_version.split_once('/').context("a kind without a group")?;
            let file = reference.as_ref().map(|root| root.join(format!("{folder}/crds/{group}_{}.yaml", kind.plural)));
            match file.filter(|file| file.is_file()) {
                Some(file) => real(&file, version).with_context(|| format!("cannot read {}", file.display())),
                None => Ok(minimal(kind, group, version, &self.schema(kind))),
            }
        };
        kinds.iter().map(|kind| definition(self.served(*kind))).collect()
    }

    /// Open everywhere, but it declares the fields by which a client can tell MCM 0.62 from 0.61.
    fn schema(self, kind: Kind) -> Value {
        let timeout = || open(json!({"machinePreserveTimeout": {"type": "string"}}));
        let properties = match kind {
            _ if self == Self::Gardener061 => json!({}),
            Kind::GARDENER_MACHINE => {
                let expiry = open(json!({"preserveExpiryTime": {"type": "string", "format": "date-time"}}));
                json!({"spec": timeout(), "status": open(json!({"currentStatus": expiry}))})
            }
            Kind::GARDENER_SET | Kind::GARDENER_DEPLOYMENT => json!({"spec": open(json!({
                "autoPreserveFailedMachineMax": {"type": "integer"},
                "template": open(json!({"spec": timeout()})),
            }))}),
            _ => json!({}),
        };
        open(properties)
    }
}

fn open(properties: Value) -> Value {
    let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    schema["properties"] = properties;
    schema
}

fn minimal(kind: Kind, group: &str, version: &str, schema: &Value) -> Value {
    json!({
        "metadata": {"name": format!("{}.{group}", kind.plural)},
        "spec": {
            "group": group,
            "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// A real CRD cut down to one version, since no conversion webhook runs here.
fn real(file: &Path, version: &str) -> Result<Value> {
    static PARSED: Mutex<BTreeMap<PathBuf, Value>> = Mutex::new(BTreeMap::new());
    let mut parsed = PARSED.lock().unwrap();
    if !parsed.contains_key(file) {
        parsed.insert(file.into(), serde_saphyr::from_str(&fs::read_to_string(file)?)?);
    }
    let mut crd = parsed[file].clone();
    let found = crd.items("/spec/versions").iter().find(|candidate| candidate["name"] == version);
    let mut only = found.with_context(|| format!("it has no {version}"))?.clone();
    only["storage"] = true.into();
    crd["spec"]["versions"] = json!([only]);
    Ok(crd)
}
