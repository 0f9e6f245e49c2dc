//! A watched cache of one kind, with writes that show in it at once.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};

use super::timing::Wake;
use crate::api::parse_without_managed_fields;
use crate::background::Task;
use crate::{Api, ApiError, ApiResult, Identity, Kind, Object};

pub(crate) type Shared = Arc<Value>;

#[derive(Default)]
struct Cache {
    objects: BTreeMap<String, Shared>,
    /// Keeps a reply that comes after the watch's news from bringing an object back.
    deleted: HashSet<String>,
    last_error: Option<ApiError>,
}

#[derive(Clone)]
pub(crate) struct Store {
    pub kind: Kind,
    api: Api,
    /// Where to list it.
    path: Arc<str>,
    cache: Arc<Mutex<Cache>>,
    pub wake: Wake,
    watch: Option<Arc<Task>>,
}

impl Store {
    pub fn watch(api: &Api, kind: Kind, query: &str, wake: &Wake) -> Self {
        let path = format!("{}?{query}", api.collection(kind)).into();
        let mut store = Self { kind, api: api.clone(), path, cache: Arc::default(), wake: wake.clone(), watch: None };
        wake.watch_started();
        store.watch = Some(Arc::new(Task::spawn(store.clone().follow())));
        store
    }

    /// The same cache, written to by somebody else.
    pub fn acting_as(&self, identity: &Identity) -> Self {
        Self { api: self.api.acting_as(identity), ..self.clone() }
    }

    pub fn all(&self) -> Vec<Shared> {
        self.cache.lock().unwrap().objects.values().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<Shared> {
        self.cache.lock().unwrap().objects.get(name).cloned()
    }

    pub fn named_from(&self, prefix: &str) -> Vec<Shared> {
        let cache = self.cache.lock().unwrap();
        let from = cache.objects.range(prefix.to_owned()..);
        from.take_while(|(name, _)| name.starts_with(prefix)).map(|(_, object)| object.clone()).collect()
    }

    /// Reads all objects, so that the cache is no longer behind any write that has been answered.
    pub async fn catch_up(&self) -> ApiResult<()> {
        self.api.read(&self.path).await.map(|list| self.replace_with(&list))
    }

    /// [`Self::catch_up`] for one object.
    pub async fn catch_up_on(&self, name: &str) -> ApiResult<()> {
        match (self.get(name), self.api.get(self.kind, name).await?) {
            (_, Some(object)) => self.remember(&Arc::new(object)),
            (Some(known), None) => self.forget(&known),
            (None, None) => {}
        }
        Ok(())
    }

    /// The objects that have `owner` as their controller.
    pub fn controlled_by(&self, owner: &Value) -> Vec<Shared> {
        let mut objects = self.all();
        objects.retain(|object| object.controller().is_some_and(|controller| controller["uid"] == owner.uid()));
        objects
    }

    /// A reference to one of this store's objects, for `ownerReferences`.
    pub fn reference(&self, owner: &Value) -> Value {
        json!({"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": owner.name(), "uid": owner.uid()})
    }

    pub fn controller_reference(&self, owner: &Value) -> Value {
        let mut reference = self.reference(owner);
        reference["controller"] = true.into();
        reference["blockOwnerDeletion"] = true.into();
        reference
    }

    pub async fn create(&self, object: Value) -> ApiResult<Shared> {
        self.absorb(self.api.create(self.kind, object).await)
    }

    pub async fn apply(&self, object: Value) -> ApiResult<Shared> {
        self.absorb(self.api.apply(self.kind, object).await)
    }

    /// Sends a merge patch that fails if the object has changed, and sends nothing if it would change nothing.
    pub async fn patch(&self, object: &Shared, mut patch: Value) -> ApiResult<Shared> {
        if !changes(object, &patch) {
            return Ok(object.clone());
        }
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        self.absorb(self.api.patch(self.kind, object.name(), patch).await)
    }

    /// Like [`Self::patch`], for the status.
    pub async fn patch_status(&self, object: &Shared, status: Value) -> ApiResult<Shared> {
        if !changes(&object["status"], &status) {
            return Ok(object.clone());
        }
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
        self.absorb(self.api.patch_status(self.kind, object.name(), patch).await)
    }

    pub async fn set_finalizer(&self, object: &Shared, finalizer: &str, present: bool) -> ApiResult<Shared> {
        let mut finalizers = object.items("/metadata/finalizers").to_vec();
        if finalizers.iter().any(|existing| existing == finalizer) == present {
            return Ok(object.clone());
        }
        finalizers.retain(|existing| existing != finalizer);
        finalizers.extend(present.then(|| finalizer.into()));
        let gone = finalizers.is_empty() && object.is_deleting();
        let patched = self.patch(object, json!({"metadata": {"finalizers": finalizers}})).await?;
        if gone {
            self.forget(object);
        }
        Ok(patched)
    }

    pub async fn add_owner(&self, object: &Shared, reference: Value) -> ApiResult<Shared> {
        let mut owners = object.owners().to_vec();
        match owners.iter_mut().find(|owner| owner["uid"] == reference["uid"]) {
            Some(owner) => *owner = reference,
            None => owners.push(reference),
        }
        self.patch(object, json!({"metadata": {"ownerReferences": owners}})).await
    }

    pub async fn add_taint(&self, node: &Shared, key: &str) -> ApiResult<Shared> {
        let mut taints = node.items("/spec/taints").to_vec();
        taints.extend((!node.has_taint(key)).then(|| json!({"key": key, "effect": "NoSchedule"})));
        self.patch(node, json!({"spec": {"taints": taints}})).await
    }

    /// A DELETE without preconditions, as the real managers send it.
    pub async fn delete(&self, object: &Value) -> ApiResult<()> {
        match self.api.delete(self.kind, object.name()).await {
            Ok(reply) if !reply.items("/metadata/finalizers").is_empty() => self.remember(&Arc::new(reply)),
            Err(error) if error.code != 404 => return self.absorb(Err(error)).map(drop),
            _ => self.forget(object),
        }
        Ok(())
    }

    /// Deletes a pod with no grace period.
    pub async fn delete_at_once(&self, pod: &Value) -> ApiResult<()> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        self.absorb(self.api.delete_with(self.kind, pod.name(), options).await).map(drop)
    }

    /// Deletes an object and takes our own finalizer off it.
    pub async fn delete_and_finalize(&self, name: &str, finalizer: &str) -> ApiResult<()> {
        if let Some(object) = self.get(name).filter(|object| !object.is_deleting()) {
            self.delete(&object).await?;
        }
        if let Some(object) = self.get(name) {
            self.set_finalizer(&object, finalizer, false).await?;
        }
        Ok(())
    }

    pub fn last_error(&self) -> Option<ApiError> {
        self.cache.lock().unwrap().last_error.clone()
    }

    fn absorb(&self, reply: ApiResult) -> ApiResult<Shared> {
        let reply = reply.map(Arc::new);
        match &reply {
            Ok(object) => self.remember(object),
            Err(error) if error.is_refusal() => {}
            Err(error) => {
                if !matches!(error.code, 404 | 409) {
                    self.cache.lock().unwrap().last_error = Some(error.clone());
                }
                self.wake.soon();
            }
        }
        reply
    }

    fn remember(&self, object: &Shared) {
        let mut cache = self.cache.lock().unwrap();
        let is_news = cache.objects.get(object.name()).is_none_or(|known| version(known) < version(object));
        if is_news && !object.uid().is_empty() && !cache.deleted.contains(object.uid()) {
            cache.objects.insert(object.name().into(), object.clone());
            self.wake.now();
        }
    }

    fn forget(&self, object: &Value) {
        let mut cache = self.cache.lock().unwrap();
        cache.deleted.insert(object.uid().into());
        if cache.objects.get(object.name()).is_some_and(|known| known.uid() == object.uid()) {
            cache.objects.remove(object.name());
        }
        self.wake.now();
    }

    async fn follow(self) {
        let path = &self.path;
        let mut synced = false;
        loop {
            if let Ok(list) = self.api.read(path).await {
                self.replace_with(&list);
                if !std::mem::replace(&mut synced, true) {
                    self.wake.watch_synced();
                }
                self.follow_from(&format!("{path}&watch=true&resourceVersion={}", list.resource_version())).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn replace_with(&self, list: &Value) {
        let listed: HashSet<_> = list.items("/items").iter().map(Object::uid).collect();
        for known in self.all().iter().filter(|known| version(known) <= version(list) && !listed.contains(known.uid()))
        {
            self.forget(known);
        }
        for object in list.items("/items") {
            self.remember(&Arc::new(object.clone()));
        }
    }

    /// Returns when the watch breaks.
    async fn follow_from(&self, path: &str) -> Option<()> {
        let mut lines = std::pin::pin!(self.api.stream(path).await.ok()?.lines());
        loop {
            let mut event: Value = parse_without_managed_fields(&lines.next().await?.ok()?).ok()?;
            let object = Arc::new(event["object"].take());
            match event.text("/type") {
                "ADDED" | "MODIFIED" => self.remember(&object),
                "DELETED" => self.forget(&object),
                _ => return None,
            }
        }
    }
}

/// With one etcd behind the server, resource versions are its revisions and can be compared.
fn version(object: &Value) -> u64 {
    object.resource_version().parse().unwrap_or_default()
}

/// Whether a JSON merge patch would change `current`.
fn changes(current: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().any(|(key, value)| changes(&current[key], value)),
        _ => current != patch,
    }
}

/// The merge patch that turns `current` into `wanted`.
pub(crate) fn replacement(current: &Value, wanted: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (current, wanted) else { return wanted.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    removed.chain(new.iter().map(|(key, value)| (key.clone(), replacement(&current[key], value)))).collect()
}
