//! The latest state of the objects that a command waits for, kept up to date by one watch.

use std::{collections::HashMap, convert::Infallible};

use tokio::sync::watch;

use super::{scope::Scope, seen::Seen};
use crate::api::{self, Change, Meta, Resource, Version};

/// By UID. An object that is gone is `None`.
pub(super) struct Followed(HashMap<String, watch::Sender<Option<Seen>>>);

impl Followed {
    pub fn new<'a>(objects: impl IntoIterator<Item = &'a Seen>) -> Self {
        let entry = |seen: &Seen| (seen.meta.uid.clone(), watch::Sender::new(Some(seen.clone())));
        Self(objects.into_iter().map(entry).collect())
    }

    pub fn has(&self, seen: &Seen) -> bool {
        self.0.contains_key(&seen.meta.uid)
    }

    /// Keeps the objects up to date. Without a version to start from, it first lists `resource`.
    pub async fn watch(&self, scope: &Scope, resource: &Resource, since: Option<Version>) -> Infallible {
        let take_in = |change: Change| match change {
            Change::Seen(text) => scope.read(text).into_iter().for_each(|seen| self.update(seen)),
            Change::Gone(text) => Meta::of(text).into_iter().for_each(|last| self.forget(|uid| *uid == last.uid)),
            Change::Listed { uids, .. } => self.forget(|uid| !uids.contains(uid)),
            Change::Rewound | Change::Up | Change::Down(_) => {}
        };
        api::watch_from(&scope.api, resource, since, || None, take_in).await
    }

    /// Waits until the object passes `test`, and returns it. Returns `None` once it is gone.
    pub async fn until(&self, seen: &Seen, test: impl Fn(&Seen) -> bool) -> Option<Seen> {
        let mut latest = self.0.get(&seen.meta.uid)?.subscribe();
        latest.wait_for(|latest| latest.as_ref().is_none_or(&test)).await.ok()?.clone()
    }

    /// A watch that starts at the first write also brings the other objects as they were before theirs.
    fn update(&self, seen: Seen) {
        let Some(latest) = self.0.get(&seen.meta.uid) else { return };
        if latest.borrow().as_ref().is_some_and(|known| known.meta.version < seen.meta.version) {
            latest.send_replace(Some(seen));
        }
    }

    fn forget(&self, is_gone: impl Fn(&String) -> bool) {
        for (_, latest) in self.0.iter().filter(|(uid, _)| is_gone(uid)) {
            latest.send_replace(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::{hold::Carrier, model::Machine};

    fn node(uid: &str, version: &str) -> Seen {
        let text = json!({"metadata": {"name": "web-1", "uid": uid, "resourceVersion": version}}).to_string();
        let meta = Meta::of(&text).unwrap();
        Seen::of(Carrier::Node, Machine::new(meta), None)
    }

    #[test]
    fn only_a_later_version_of_the_same_object_is_an_answer() {
        let written = node("first", "10");
        let followed = Followed::new([&written]);
        let has_changed = |seen: &Seen| seen.meta.version != written.meta.version;
        let answer = || followed.until(&written, has_changed).now_or_never();

        followed.update(node("first", "9"));
        followed.update(node("second", "11"));
        assert!(answer().is_none());
        followed.update(node("first", "12"));
        assert_eq!(answer().flatten().unwrap().meta.version.as_str(), "12");
        followed.forget(|uid| uid == "first");
        assert!(matches!(answer(), Some(None)));
    }
}
