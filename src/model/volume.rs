//! A pod's volumes, by what it takes to use them on another node.

use serde_json::Value;

/// The drivers of disks that the cloud detaches from one VM before it attaches them to the next.
const CLOUD_DRIVERS: [&str; 5] = [
    "ebs.csi.aws.com",
    "ebs.csi.eks.amazonaws.com",
    "pd.csi.storage.gke.io",
    "disk.csi.azure.com",
    "cinder.csi.openstack.org",
];

/// The fields in which both a pod's volume and a `PersistentVolume` can name their storage without a driver.
const SOURCES: [(Storage, &[&str]); 3] = [
    (Storage::Shared, &["nfs", "cephfs", "glusterfs", "azureFile"]),
    (Storage::CloudDisk, &["awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk"]),
    (Storage::Exclusive, &["iscsi", "rbd", "fc", "vsphereVolume", "portworxVolume", "flexVolume"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Its data is on the node itself.
    Local,
    /// Many nodes can use it at once.
    Shared,
    /// One VM at a time can use it, and the cloud sees to that.
    CloudDisk,
    /// It is meant for one node, but nothing stops a VM that still runs from writing to it.
    Exclusive,
    /// Its claim or its `PersistentVolume` cannot be read.
    Unknown,
}

impl Storage {
    /// What kind a `PersistentVolume` is, given its spec. A claim that is bound to it has no access mode that it lacks.
    pub fn of_persistent_volume(spec: &Value) -> Self {
        let mut modes = spec["accessModes"].as_array().into_iter().flatten();
        if spec["local"].is_object() || spec["hostPath"].is_object() || is_tied_to_one_node(spec) {
            Self::Local
        } else if modes.any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany") {
            Self::Shared
        } else if CLOUD_DRIVERS.iter().any(|driver| spec["csi"]["driver"] == *driver) {
            Self::CloudDisk
        } else {
            Self::of_source(spec).unwrap_or(Self::Exclusive)
        }
    }

    fn of_source(volume: &Value) -> Option<Self> {
        SOURCES.iter().find(|(_, fields)| fields.iter().any(|field| volume[field].is_object())).map(|(kind, _)| *kind)
    }
}

/// Drivers of local disks pin a volume by the node's name, under the usual label or one of their own, such as
/// `topology.topolvm.io/node` or `openebs.io/nodename`.
fn is_tied_to_one_node(spec: &Value) -> bool {
    let names_one_node = |requirement: &Value| {
        let key = requirement["key"].as_str().unwrap_or_default().to_ascii_lowercase();
        ["hostname", "node", "nodename", "nodeid", "metadata.name"].iter().any(|end| key.ends_with(end))
            && requirement["operator"] == "In"
            && requirement["values"].as_array().is_some_and(|values| values.len() == 1)
    };
    match spec["nodeAffinity"]["required"]["nodeSelectorTerms"].as_array().map(Vec::as_slice) {
        Some([term]) => ["matchExpressions", "matchFields"]
            .iter()
            .filter_map(|list| term[list].as_array())
            .flatten()
            .any(names_one_node),
        _ => false,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Volume {
    Claim(String),
    /// One that the pod's own spec describes.
    Inline(String, Storage),
}

impl Volume {
    /// Reads an entry of a pod's volumes, unless it goes with the pod or the node.
    pub fn read(volume: &Value) -> Option<Self> {
        if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            return Some(Self::Claim(claim.into()));
        }
        // A driver's inline volume that is only read brings secrets or certificates. Any other may be a network's.
        let is_drivers = volume["csi"].is_object() && volume["csi"]["readOnly"] != true;
        let storage = Storage::of_source(volume).or(is_drivers.then_some(Storage::Shared))?;
        Some(Self::Inline(volume["name"].as_str()?.into(), storage))
    }

    pub fn name(&self) -> &str {
        let (Self::Claim(name) | Self::Inline(name, _)) = self;
        name
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Storage, Volume};

    #[test]
    fn a_persistent_volume_is_known_by_where_its_data_is_and_who_can_write_to_it() {
        let tied = |key: &str, values: &[&str]| {
            let requirement = json!({"key": key, "operator": "In", "values": values});
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}})
        };
        let (ebs, other) = (json!({"driver": "ebs.csi.aws.com"}), json!({"driver": "example.com"}));
        for (spec, expected) in [
            (json!({"local": {}, "accessModes": ["ReadWriteMany"]}), Storage::Local),
            (json!({"hostPath": {}}), Storage::Local),
            (json!({"csi": other, "nodeAffinity": tied("topology.topolvm.io/node", &["a"])}), Storage::Local),
            (json!({"csi": other, "nodeAffinity": tied("kubernetes.io/hostname", &["a", "b"])}), Storage::Exclusive),
            (json!({"csi": ebs, "nodeAffinity": tied("topology.kubernetes.io/zone", &["a"])}), Storage::CloudDisk),
            (json!({"csi": ebs, "accessModes": ["ReadWriteMany"]}), Storage::Shared),
            (json!({"cinder": {}}), Storage::CloudDisk),
            (json!({"nfs": {}, "accessModes": ["ReadWriteOnce"]}), Storage::Shared),
            (json!({"csi": {"driver": "rbd.csi.ceph.com"}}), Storage::Exclusive),
            (json!({"iscsi": {}}), Storage::Exclusive),
        ] {
            assert_eq!(Storage::of_persistent_volume(&spec), expected, "{spec}");
        }
    }

    #[test]
    fn a_volume_that_goes_with_its_pod_does_not_count() {
        for (field, source, expected) in [
            ("emptyDir", json!({}), None),
            ("ephemeral", json!({}), None),
            ("csi", json!({"readOnly": true}), None),
            ("csi", json!({}), Some(Storage::Shared)),
            ("nfs", json!({}), Some(Storage::Shared)),
            ("rbd", json!({}), Some(Storage::Exclusive)),
        ] {
            let expected = expected.map(|storage| Volume::Inline("v".into(), storage));
            assert_eq!(Volume::read(&json!({"name": "v", field: source})), expected, "{field}");
        }
    }
}
