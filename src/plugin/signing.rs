//! Signs the requests that the plugin writes, so that the timeline can say who asked, extended and released.

use std::collections::BTreeMap;

use super::{action::Edit, hold::caller, seen::Seen, session::Session};
use crate::hold::{Order, Request, keys, request::signature};

impl Session {
    /// The user's name, as the API server knows it.
    pub async fn user(&self) -> Option<&str> {
        self.user.get_or_init(|| caller(&self.scope.api)).await.as_deref()
    }

    /// The annotations of an edit, with a signature if it changes the request or the orders.
    pub async fn signed(&self, seen: &Seen, edit: &Edit) -> BTreeMap<&'static str, Option<String>> {
        let mut annotations = edit.annotations.clone();
        let after = |key: &str| edit.annotations.get(key).map_or(seen.meta.annotations.get(key), Option::as_deref);
        if Order::ALL.iter().any(|order| edit.annotations.contains_key(order.key())) {
            let user = if seen.hold().is_some() { self.user().await } else { None };
            let signed = user.map(|user| signature::sign_orders(seen.meta.signed_as(seen.carrier), after, user));
            annotations.insert(keys::ORDER_SIGNED, signed);
        }
        if keys::REQUEST.iter().any(|key| edit.annotations.contains_key(key)) {
            // Without a hold or a request there is no step to attribute, and no controller would remove the signature.
            let has_consequences = seen.hold().is_some() || Request::read(after).effective().is_request();
            let user = if has_consequences { self.user().await } else { None };
            let signed = user.map(|user| signature::sign(seen.meta.signed_as(seen.carrier), after, user));
            annotations.insert(keys::SIGNED, signed);
        }
        annotations
    }
}
