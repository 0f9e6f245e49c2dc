//! Who may talk to a collector.
//!
//! Any pod can reach a collector's port, so the API server's check of `pods/proxy` is not enough. A request also needs
//! a ticket: the signature of its scope and of the node's name. Each scope has a key of its own, which RBAC hands out
//! by name. A collector has only the public keys, so a sick node learns nothing that works on another.

use k8s_openapi::api::core::v1::ConfigMap;
use ring::{
    rand::{SecureRandom, SystemRandom},
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use serde_json::{Value, json};

use super::{KEYS, Names};
use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, to_json},
    installation::metadata,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Scope {
    /// All that the controller asks for.
    Orders,
    /// Reading the host's and the containers' logs.
    Logs,
    /// Reading `emptyDir` volumes too.
    Volumes,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Orders, Self::Logs, Self::Volumes];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn key_name(self, stem: &str) -> String {
        format!("{stem}.{}", self.name())
    }

    fn claim(self, node: &str) -> String {
        format!("{} {node}", self.name())
    }

    /// Both texts are in hex.
    pub fn admits(self, public_key: &str, node: &str, ticket: &str) -> bool {
        let (Ok(key), Ok(signature)) = (hex::decode(public_key.trim()), hex::decode(ticket)) else { return false };
        UnparsedPublicKey::new(&ED25519, key).verify(self.claim(node).as_bytes(), &signature).is_ok()
    }
}

pub struct Key {
    scope: Scope,
    pair: Ed25519KeyPair,
}

impl Key {
    pub fn from_seed(scope: Scope, seed: &str) -> Option<Self> {
        Some(Self { scope, pair: Ed25519KeyPair::from_seed_unchecked(&hex::decode(seed).ok()?).ok()? })
    }

    pub fn ticket(&self, node: &str) -> String {
        hex::encode(self.pair.sign(self.scope.claim(node).as_bytes()))
    }

    pub fn public(&self) -> String {
        hex::encode(self.pair.public_key())
    }

    /// `stem` is [`Names::keys`].
    pub async fn get(api: &Api, namespace: &str, stem: &str, scope: Scope) -> Result<Option<Self>, Error> {
        let name = scope.key_name(stem);
        let Some(text) = api.get(&KEYS.within(namespace), &name).await? else { return Ok(None) };
        let key = serde_json::from_str::<Value>(&text)?["seed"].as_str().and_then(|seed| Self::from_seed(scope, seed));
        key.map(Some).ok_or_else(|| Error::Malformed(format!("the {} {name} is damaged. Delete it", KEYS.kind)))
    }

    async fn get_or_create(api: &Api, names: &Names, scope: Scope) -> Result<Self, Error> {
        if let Some(key) = Self::get(api, &names.namespace, &names.keys(), scope).await? {
            return Ok(key);
        }
        let (mut seed, failed) = ([0; 32], || Error::Invalid("the system gives no random numbers".into()));
        SystemRandom::new().fill(&mut seed).map_err(|_| failed())?;
        let (seed, metadata) = (hex::encode(seed), metadata(&scope.key_name(&names.keys()), None, "evidence"));
        let object = json!({"apiVersion": KEYS.api_version(), "kind": KEYS.kind, "metadata": metadata, "seed": seed});
        api.create(&KEYS.within(&names.namespace), &object).await?;
        Self::from_seed(scope, &seed).ok_or_else(failed)
    }
}

/// Creates the keys that are missing, and publishes their public halves. Returns the key for orders.
pub async fn set_up(api: &Api, names: &Names) -> Result<Key, Error> {
    let orders = Key::get_or_create(api, names, Scope::Orders).await?;
    let mut public = std::collections::BTreeMap::from([(Scope::Orders.name().to_owned(), orders.public())]);
    for scope in [Scope::Logs, Scope::Volumes] {
        public.insert(scope.name().into(), Key::get_or_create(api, names, scope).await?.public());
    }
    let (maps, name) = (CONFIG_MAPS.within(&names.namespace), names.keys());
    let wanted = ConfigMap { metadata: metadata(&name, None, "evidence"), data: Some(public), ..ConfigMap::default() };
    let stored = api.get(&maps, &name).await?;
    if stored.as_deref().map(serde_json::from_str::<ConfigMap>).transpose()?.is_none_or(|it| it.data != wanted.data) {
        api.store(&maps, stored.as_deref().map(Meta::of).transpose()?.as_ref(), to_json(&wanted)).await?;
    }
    Ok(orders)
}

#[test]
fn a_ticket_works_only_for_its_node_its_scope_and_its_key() {
    let key = |byte: &str| Key::from_seed(Scope::Logs, &byte.repeat(32)).unwrap();
    let (public, ticket) = (key("01").public(), key("01").ticket("w1"));
    assert!(Scope::Logs.admits(&format!("{public}\n"), "w1", &ticket));
    assert!(!Scope::Logs.admits(&public, "w2", &ticket) && !Scope::Volumes.admits(&public, "w1", &ticket));
    assert!(!Scope::Logs.admits(&public, "w1", &key("02").ticket("w1")));
    assert!(!Scope::Logs.admits(&public, "w1", "") && !Scope::Logs.admits("", "w1", &ticket));
}
