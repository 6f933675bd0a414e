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
    const_hex::encode(hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()),
        parts.join("\n").as_bytes(),
    ))
}

/// What may be stored or compared in place of a secret.
pub fn fingerprint(secret: &[u8]) -> String {
    shotclock_store::Hash::of(secret).to_string()
}

/// In a time that tells neither where they differ nor how long `known` is.
pub fn are_same(given: &str, known: &str) -> bool {
    fingerprint(given.as_bytes()).as_bytes().ct_eq(fingerprint(known.as_bytes()).as_bytes()).into()
}
