//! Generates the CRD from the types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    RESOURCE,
    types::{Spec, Status},
};

/// The `CustomResourceDefinition` of policies.
pub fn crd() -> Value {
    let mut spec = schema::<Spec>();
    let others = spec["properties"].as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| *key != "frozen");
    let rules: Vec<Value> = others
        .map(|key| {
            json!({
                "rule": format!(
                    "!has(self.frozen) || !self.frozen || \
                     (has(self.{key}) ? has(oldSelf.{key}) && self.{key} == oldSelf.{key} : !has(oldSelf.{key}))"
                ),
                "message": format!("{key} cannot change while the policy is frozen, or in the write that freezes it"),
            })
        })
        .collect();
    spec["x-kubernetes-validations"] = rules.into();

    let condition = |kind: &str| format!(".status.conditions[?(@.type==\"{kind}\")].status");
    let columns = [
        ("Pools", "string", ".spec.pools".into()),
        ("Timeout", "string", ".spec.timeout".into()),
        ("Auto", "integer", ".spec.autoPreserveMax".into()),
        ("Holds", "integer", ".status.holds".into()),
        ("Paused", "string", condition("Paused")),
        ("Frozen", "string", condition("Frozen")),
        ("Overridden", "string", condition("Overridden")),
        ("Age", "date", ".metadata.creationTimestamp".into()),
    ];
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": RESOURCE.full_name()},
        "spec": {
            "group": RESOURCE.group,
            "scope": "Namespaced",
            "names": {"kind": RESOURCE.kind, "plural": RESOURCE.plural, "singular": "preservationpolicy", "shortNames": ["ppol"]},
            "versions": [{
                "name": RESOURCE.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path})),
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "Says how the machines of some pools are held.",
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": schema::<Status>()},
                }},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Kubernetes has no `null` type, and marks an optional field only by not requiring it.
fn make_structural(schema: &mut Value) {
    let Value::Object(keys) = schema else { return };
    keys.remove("title");
    if let Some(Value::Array(types)) = keys.get("type") {
        keys["type"] = types.first().cloned().unwrap_or_default();
    }
    if let Some(Value::Array(values)) = keys.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if keys.get("format").is_some_and(|format| format == "uint32") {
        keys.extend([("format".into(), "int32".into()), ("maximum".into(), i32::MAX.into())]);
    }
    for (key, inner) in keys {
        match (key.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", inner) => make_structural(inner),
            _ => {}
        }
    }
}
