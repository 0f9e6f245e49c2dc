//! Asks the API server what the caller may do.

use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};

use crate::api::{Api, Error, Permission, Resource, to_json};

const REVIEWS: Resource =
    Resource::new("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");

/// The part of a permission that the caller lacks, in words.
pub async fn denied(api: &Api, permission: &Permission) -> Result<Option<String>, Error> {
    let Permission { resource, subresource, .. } = permission;
    let mut verbs = Vec::new();
    for verb in permission.verbs {
        let attributes = permission.attributes(verb);
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = to_json(&SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() });
        // A review stores nothing. As a dry run it does not look like a write in the audit log either.
        let answer: SelfSubjectAccessReview = serde_json::from_str(&api.dry_run().create(&REVIEWS, &review).await?)?;
        let is_allowed = answer.status.is_some_and(|status| status.allowed);
        verbs.extend((!is_allowed).then_some(*verb));
    }
    let subresource = subresource.map(|name| format!("/{name}")).unwrap_or_default();
    let place = resource.namespace.as_ref().map(|name| format!(" in the namespace {name}")).unwrap_or_default();
    Ok((!verbs.is_empty()).then(|| format!("{} {}{subresource}{place}", verbs.join(", "), resource.full_name())))
}
