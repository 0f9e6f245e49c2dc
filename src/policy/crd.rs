//! Generates the CRD from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources,
};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value};

use super::types::{RESOURCE, Spec, Status};
use crate::api::{named, to_json};

/// Says how the machines of some pools are held.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct PreservationPolicy {
    spec: Spec,
    status: Option<Status>,
}

pub fn crd() -> Value {
    let status = CustomResourceSubresourceStatus(Map::new().into());
    let version = CustomResourceDefinitionVersion {
        name: RESOURCE.version.into(),
        served: true,
        storage: true,
        subresources: Some(CustomResourceSubresources { status: Some(status), scale: None }),
        additional_printer_columns: Some(columns()),
        ..CustomResourceDefinitionVersion::default()
    };
    let spec = CustomResourceDefinitionSpec {
        group: RESOURCE.group.into(),
        scope: "Namespaced".into(),
        names: CustomResourceDefinitionNames {
            kind: RESOURCE.kind.into(),
            plural: RESOURCE.plural.into(),
            singular: Some(RESOURCE.kind.to_lowercase()),
            short_names: Some(vec!["ppol".into()]),
            ..CustomResourceDefinitionNames::default()
        },
        versions: vec![version],
        ..CustomResourceDefinitionSpec::default()
    };
    let mut crd = to_json(&CustomResourceDefinition { metadata: named(RESOURCE.full_name()), spec, status: None });
    // `clusterctl move` finds a kind by the first label, and by the second takes its objects though no Cluster owns them.
    crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = "".into();
    crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io/move"] = "".into();
    // k8s-openapi's type for a schema would print the bounds of integers as floats.
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema().to_value();
    crd
}

fn columns() -> Vec<CustomResourceColumnDefinition> {
    let column = |name: &str, kind: &str, path: &str| CustomResourceColumnDefinition {
        name: name.into(),
        type_: kind.into(),
        json_path: path.into(),
        ..CustomResourceColumnDefinition::default()
    };
    let condition = |kind: &str| column(kind, "string", &format!(".status.conditions[?(@.type==\"{kind}\")].status"));
    vec![
        column("Pools", "string", ".spec.pools"),
        column("Timeout", "string", ".spec.timeout"),
        column("Auto", "integer", ".spec.autoPreserveMax"),
        column("Holds", "integer", ".status.holds"),
        condition("Paused"),
        condition("Frozen"),
        condition("Overridden"),
        condition("Matched"),
        column("Age", "date", ".metadata.creationTimestamp"),
    ]
}

fn schema() -> Schema {
    let mut schema = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(remove_null))
        .with_transform(RecursiveTransform(make_signed))
        .into_generator()
        .into_root_schema_for::<PreservationPolicy>();
    schema.remove("title");
    schema
}

/// Kubernetes has no `null` type, and marks an optional field only by not requiring it.
fn remove_null(schema: &mut Schema) {
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".into(), kind);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// Kubernetes has no unsigned formats.
fn make_signed(schema: &mut Schema) {
    if schema.get("format").is_some_and(|format| format == "uint32") {
        schema.insert("format".into(), "int32".into());
        schema.insert("maximum".into(), i32::MAX.into());
    }
}
