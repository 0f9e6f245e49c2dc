//! Who wrote a request, or gave an order.
//!
//! Kubernetes does not record which user changed an annotation. So the plugin signs each request that it writes, in an
//! annotation with a digest of that request and the user's name, and on a Node the guard refuses any name but the
//! writer's own. A signature says nothing once the request differs from the one that was signed.

use std::fmt::Write;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::Order;
use crate::hold::keys;

/// The hexadecimal digits of the digest. A space and the name follow.
pub const DIGITS: usize = 32;

/// The signature of a request. `object` is a Node's UID or a Machine's name, so that a copy elsewhere is void.
pub fn sign<'a>(object: &str, annotation: impl Fn(&str) -> Option<&'a str>, user: &str) -> String {
    format!("{} {user}", digest(object, &keys::REQUEST, annotation))
}

/// Who has signed the request that an object has now.
pub fn signer<'a>(object: &str, annotation: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
    let (signed, user) = annotation(keys::SIGNED)?.split_once(' ')?;
    (signed == digest(object, &keys::REQUEST, annotation)).then_some(user)
}

/// Orders have a signature of their own, so that giving one does not make a person the author of the request.
pub fn sign_orders<'a>(object: &str, annotation: impl Fn(&str) -> Option<&'a str>, user: &str) -> String {
    format!("{} {user}", digest(object, &Order::ALL.map(Order::key), annotation))
}

/// Who has signed the orders that an object has now, or that it has none.
pub fn order_signer<'a>(object: &str, annotation: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
    let (signed, user) = annotation(keys::ORDER_SIGNED)?.split_once(' ')?;
    (signed == digest(object, &Order::ALL.map(Order::key), annotation)).then_some(user)
}

fn digest<'a>(object: &str, keys: &[&str], annotation: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut hash = Context::new(&SHA256);
    for part in keys.iter().map(|key| annotation(key).unwrap_or_default()).chain([object]) {
        hash.update(format!("{}:{part}", part.len()).as_bytes());
    }
    hash.finish().as_ref().iter().take(DIGITS / 2).fold(String::new(), |mut digits, byte| {
        let _ = write!(digits, "{byte:02x}");
        digits
    })
}

/// The person behind a step of a hold, and how that is known. Case files store it. The name is shown last, where
/// it cannot imitate how it is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(tag = "known", content = "name", rename_all = "camelCase")]
pub enum Person {
    /// The API server has checked that this is the user who wrote.
    #[strum(to_string = "vouched: {0}")]
    Vouched(String),
    /// Anybody could have written this name.
    #[strum(to_string = "typed: {0}")]
    Typed(String),
    /// Somebody changed an annotation, and left no name.
    #[strum(to_string = "unknown")]
    Unknown,
}
