//! The keys, tokens and kubeconfig files of a control plane.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

/// The DER encoding of a P-256 `SubjectPublicKeyInfo`, up to the point itself.
const P256_PUBLIC_KEY_HEADER: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
                                        \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// Writes the key pair with which the API server signs ServiceAccount tokens.
pub(super) fn write_signing_key(private: &Path, public: &Path) -> Result<()> {
    let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(algorithm, &random).map_err(|_| anyhow!("cannot generate a key"))?;
    let pair = EcdsaKeyPair::from_pkcs8(algorithm, pkcs8.as_ref(), &random).map_err(|error| anyhow!("{error}"))?;
    let public_key = [P256_PUBLIC_KEY_HEADER, pair.public_key().as_ref()].concat();
    fs::write(private, pem::encode(&pem::Pem::new("PRIVATE KEY", pkcs8.as_ref())))?;
    fs::write(public, pem::encode(&pem::Pem::new("PUBLIC KEY", public_key)))?;
    Ok(())
}

/// Random lower-case letters, for tokens and generated names.
pub(crate) fn random_letters(length: usize) -> String {
    const LETTERS: &[u8; 16] = b"bcdfghjklmnpqrst";
    let mut bytes = vec![0; length];
    SystemRandom::new().fill(&mut bytes).expect("randomness");
    bytes.iter().map(|byte| char::from(LETTERS[usize::from(byte % 16)])).collect()
}

pub(crate) fn kubeconfig(cluster: &Value, user: &Value, namespace: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}}],
    });
    format!("{config:#}")
}
