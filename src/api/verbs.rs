//! Reads and writes objects. Each comes back as text, so that its reader keeps only the fields that it needs.

use http::Request;
use kube::core::params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{Api, Error, FIELD_MANAGER, Meta, Resource, Version};

/// Nodes are large, and a page is held in memory whole.
const PAGE: u32 = 100;
/// Enough for the pods that a kubelet can run, but not for thousands of finished ones.
const MOST_UNPAGED_BYTES: usize = 8 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paging {
    Usual,
    /// So many objects at a time, where each may be very large.
    Of(u32),
    OnlyMetadata,
    /// All at once from the API server's cache, which may be a moment old. If they are too large for that, so many at a time.
    CachedOrOf(u32),
}

/// What a merge patch changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchKind {
    Main,
    Status,
    /// The status, with its lists merged by key and not replaced whole. Only built-in kinds take this.
    StatusByKey,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    resource_version: Version,
    r#continue: Option<String>,
}

/// Limits a deletion to the object with this UID, since another may have its name by now.
pub fn only_with(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.into()), resource_version: None })
}

fn absent_as_none(outcome: Result<String, Error>) -> Result<Option<String>, Error> {
    outcome.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
}

impl Api {
    /// `None` if the API server says that there is none. Anything else in its place, as from a proxy, is an error.
    pub async fn get(&self, resource: &Resource, name: &str) -> Result<Option<String>, Error> {
        let text = absent_as_none(self.call(resource.requests().get(name, &GetParams::default())?).await)?;
        match text.as_deref().map(Meta::of).transpose()? {
            Some(meta) if *meta.name != *name => {
                Err(Error::Malformed(format!("it is not the {} {name}", resource.kind)))
            }
            _ => Ok(text),
        }
    }

    /// Reads a document that says what the server offers, such as `/apis/GROUP`. It is `null` if there is none.
    pub async fn discover(&self, path: &str) -> Result<Value, Error> {
        let request = Request::get(path).body(Vec::new()).map_err(|error| Error::unreachable(&error))?;
        Ok(serde_json::from_str(absent_as_none(self.call(request).await)?.as_deref().unwrap_or("null"))?)
    }

    /// Whether the cluster has this kind, which must not be of the core group.
    pub async fn serves(&self, resource: &Resource) -> Result<bool, Error> {
        let group = self.discover(&format!("/apis/{}", resource.api_version())).await?;
        Ok(group["resources"].as_array().into_iter().flatten().any(|served| served["name"] == resource.plural))
    }

    /// Hands every object of a collection to `each`, a page at a time, and returns the version of the list.
    pub async fn list(&self, resource: &Resource, each: impl FnMut(&str)) -> Result<Version, Error> {
        self.list_as(resource, Paging::Usual, each).await
    }

    pub async fn list_as(
        &self,
        resource: &Resource,
        paging: Paging,
        mut each: impl FnMut(&str),
    ) -> Result<Version, Error> {
        let (mut whole, mut next) = (self.whole_from_cache(resource, paging).await?, None);
        loop {
            let text = if let Some(text) = whole.take() { text } else { self.page(resource, paging, next).await? };
            let page: Page = serde_json::from_str(&text)?;
            page.items.into_iter().flatten().for_each(|item| each(item.get()));
            next = page.metadata.r#continue.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// For a list in pages the API server reads every object, whatever the selector. When many nodes fail at once, it
    /// runs out of memory over their pods. Its cache has an index of pods by node, but gives no pages. This is `None` if
    /// the list must be fresh, or is too large to hold.
    async fn whole_from_cache(&self, resource: &Resource, paging: Paging) -> Result<Option<String>, Error> {
        if !resource.is_pods_on_a_node() && !matches!(paging, Paging::CachedOrOf(_)) {
            return Ok(None);
        }
        let (label_selector, field_selector) = (resource.labels.clone(), resource.fields.clone());
        let params = ListParams { label_selector, field_selector, ..ListParams::default().match_any() };
        match self.call_for_at_most(resource.requests().list(&params)?, MOST_UNPAGED_BYTES).await {
            Err(Error::Malformed(_)) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The version that a list of this collection would have now.
    pub(super) async fn latest_version(&self, resource: &Resource) -> Result<Version, Error> {
        let resource = if resource.is_pods_on_a_node() { &Resource::PODS } else { resource };
        Ok(serde_json::from_str::<Page>(&self.page(resource, Paging::Of(1), None).await?)?.metadata.resource_version)
    }

    async fn page(&self, resource: &Resource, paging: Paging, continue_token: Option<String>) -> Result<String, Error> {
        let (label_selector, field_selector) = (resource.labels.clone(), resource.fields.clone());
        let limit = if let Paging::Of(limit) | Paging::CachedOrOf(limit) = paging { limit } else { PAGE };
        let params =
            ListParams { label_selector, field_selector, continue_token, ..ListParams::default().limit(limit) };
        let requests = resource.requests();
        self.call(if paging == Paging::OnlyMetadata {
            requests.list_metadata(&params)
        } else {
            requests.list(&params)
        }?)
        .await
    }

    pub async fn create(&self, resource: &Resource, object: &impl Serialize) -> Result<String, Error> {
        self.call(resource.requests().create(&self.post_params(), serde_json::to_vec(object)?)?).await
    }

    /// Patches an object if it still has this version.
    pub async fn patch(
        &self,
        resource: &Resource,
        name: &str,
        kind: PatchKind,
        version: &Version,
        mut body: Value,
    ) -> Result<String, Error> {
        body["metadata"]["resourceVersion"] = version.as_str().into();
        let (requests, params) = (resource.requests(), self.patch_params());
        let request = match kind {
            PatchKind::Main => requests.patch(name, &params, &Patch::Merge(body)),
            PatchKind::Status => requests.patch_subresource("status", name, &params, &Patch::Merge(body)),
            PatchKind::StatusByKey => requests.patch_subresource("status", name, &params, &Patch::Strategic(body)),
        };
        self.call(request?).await
    }

    /// Patches an object if it is still as it was `seen`.
    pub async fn merge(&self, resource: &Resource, seen: &Meta, body: Value) -> Result<String, Error> {
        self.patch(resource, &seen.name, PatchKind::Main, &seen.version, body).await
    }

    /// Merges into an object that was `seen`, and otherwise creates it.
    pub async fn store(&self, resource: &Resource, seen: Option<&Meta>, object: Value) -> Result<String, Error> {
        match seen {
            Some(seen) => self.merge(resource, seen, object).await,
            None => self.create(resource, &object).await,
        }
    }

    pub async fn apply(&self, resource: &Resource, name: &str, object: &Value) -> Result<String, Error> {
        self.call(resource.requests().patch(name, &self.patch_params().force(), &Patch::Apply(object))?).await
    }

    /// Replaces an object that names its version, or creates one that does not. An unknown field is an error.
    pub async fn store_strictly(&self, resource: &Resource, name: &str, object: &Value) -> Result<String, Error> {
        let (requests, params, body) = (resource.requests(), self.post_params(), serde_json::to_vec(object)?);
        let is_new = object["metadata"]["resourceVersion"].is_null();
        let mut request = if is_new { requests.create(&params, body) } else { requests.replace(name, &params, body) }?;
        // kube offers this parameter only for patches.
        *request.uri_mut() =
            format!("{}&fieldValidation=Strict", request.uri()).parse().map_err(|error| Error::unreachable(&error))?;
        self.call(request).await
    }

    pub async fn delete(&self, resource: &Resource, name: &str, options: &DeleteParams) -> Result<String, Error> {
        self.call(resource.requests().delete(name, options)?).await
    }

    pub async fn evict(&self, pods: &Resource, name: &str, options: DeleteParams) -> Result<String, Error> {
        let metadata = json!({"name": name, "namespace": pods.namespace});
        let body =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
        let (params, body) = (self.post_params(), serde_json::to_vec(&body)?);
        self.call(pods.requests().create_subresource("eviction", name, &params, body)?).await
    }

    fn post_params(&self) -> PostParams {
        PostParams { dry_run: self.is_dry_run, field_manager: Some(FIELD_MANAGER.into()) }
    }

    fn patch_params(&self) -> PatchParams {
        PatchParams { dry_run: self.is_dry_run, ..PatchParams::apply(FIELD_MANAGER) }
    }
}
