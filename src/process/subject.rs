//! Checks that the user whom the guard refuses is the pool manager. With any other user, the guard protects nothing.

use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};

use crate::{
    api::{Api, Error, Permission, Resource},
    guard::{DeletionRules, GROUP, Guard},
};

/// What is wrong with the `subject` that the installed guard names. `usual` has the provider's own.
pub async fn examine(control: &Api, usual: &DeletionRules, subject: Option<&str>) -> Option<String> {
    let Some(subject) = subject else { return Some("the deletion policy did not name its subject".into()) };
    let problem = problem_with(control, usual, subject).await?;
    for other in usual.other_subjects {
        if may_delete(control, &usual.machines, other).await.unwrap_or(false) {
            return None;
        }
    }
    Some(problem)
}

async fn problem_with(control: &Api, usual: &DeletionRules, subject: &str) -> Option<String> {
    let cure = "so no such manager acts here. Name the pool manager's user, or group:NAME, with --manager-subject";
    if let Some((accounts, name)) = Guard::account(subject) {
        match control.get(&accounts, name).await {
            Ok(Some(_)) if subject == usual.subject => return None,
            Ok(Some(_)) => {}
            // Our role may read only the account that the guard named when both were applied.
            Err(error) if error.code() == Some(403) && subject != usual.subject => {}
            Ok(None) => return Some(format!("{subject} does not exist, {cure}")),
            Err(error) => return Some(format!("cannot look up {subject}: {error}")),
        }
    }
    match may_delete(control, &usual.machines, subject).await {
        Ok(true) => None,
        Ok(false) => Some(format!("{subject} may not delete {}, {cure}", usual.machines.plural)),
        Err(error) => Some(format!("cannot ask what {subject} may do: {error}")),
    }
}

async fn may_delete(control: &Api, machines: &Resource, subject: &str) -> Result<bool, Error> {
    let group = subject.strip_prefix(GROUP);
    let home = Guard::account(subject).and_then(|(accounts, _)| accounts.namespace);
    let of_account =
        home.into_iter().flat_map(|home| ["system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")]);
    let spec = SubjectAccessReviewSpec {
        user: group.is_none().then(|| subject.into()),
        groups: Some(of_account.chain(group.map(Into::into)).collect()),
        resource_attributes: Some(Permission::new(machines.clone(), &[]).attributes("delete")),
        ..SubjectAccessReviewSpec::default()
    };
    let review = serde_json::to_value(SubjectAccessReview { spec, ..SubjectAccessReview::default() })?;
    let answer: SubjectAccessReview =
        serde_json::from_str(&control.dry_run().create(&Resource::REVIEWS, &review).await?)?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
