//! Making, signing and comparing secrets.

use ring::hmac;
use subtle::ConstantTimeEq;

/// A new secret, in hexadecimal.
pub fn random() -> String {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    const_hex::encode(bytes.expect("Linux has getrandom").expose())
}

/// An HMAC of `parts`, none of which may hold a newline.
pub fn sign(key: &str, parts: &[&str]) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    let message = parts.join("\n");
    const_hex::encode(hmac::sign(&key, message.as_bytes()))
}

/// What may be stored or compared in place of a secret.
pub fn fingerprint(secret: &[u8]) -> String {
    shotclock_store::Hash::of(secret).to_string()
}

/// Compares two secrets, in a time that tells neither where they differ nor how long `known` is.
pub fn are_same(given: &str, known: &str) -> bool {
    let given = fingerprint(given.as_bytes());
    let known = fingerprint(known.as_bytes());
    given.as_bytes().ct_eq(known.as_bytes()).into()
}
