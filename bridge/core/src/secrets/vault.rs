//! Sealing what must stay secret, or unforged, outside the bridge's memory.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use hmac::{Hmac, Mac};
use sha2::Sha256;

/// Large enough to be chosen at random.
const NONCE_BYTES: usize = 24;

/// Short enough for a host name, and too long to guess.
const SIGNATURE_BYTES: usize = 16;

/// Holds the install's secret key.
pub struct Vault {
    cipher: XChaCha20Poly1305,
    signer: Hmac<Sha256>,
}

impl Vault {
    /// A new key, in the form that [`Self::new`] takes.
    pub fn random_key() -> String {
        hex::encode(rand::random::<[u8; 32]>())
    }

    /// Takes 64 hex digits.
    pub fn new(key: &str) -> Option<Self> {
        let key = hex::decode(key).ok()?;
        // Derived, so that no key serves two algorithms.
        let signing_key = Hmac::<Sha256>::new_from_slice(&key).ok()?.chain_update("signing").finalize();
        Some(Self {
            cipher: XChaCha20Poly1305::new_from_slice(&key).ok()?,
            signer: Hmac::new_from_slice(&signing_key.into_bytes()).ok()?,
        })
    }

    /// Encrypts into text that is safe in a URL. It opens only for the same `purpose`, so it cannot be moved to
    /// another agent or use.
    pub fn seal(&self, purpose: &str, content: &[u8]) -> String {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        // Encrypting only fails beyond 256 GB.
        let sealed = self
            .cipher
            .encrypt(&nonce.into(), Payload { msg: content, aad: purpose.as_bytes() })
            .unwrap_or_default();
        BASE64_URL_SAFE_NO_PAD.encode([nonce.as_slice(), &sealed].concat())
    }

    pub fn open(&self, purpose: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        self.cipher.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: purpose.as_bytes() }).ok()
    }

    /// Appends a signature, for content that need not be secret and has no room to be sealed.
    pub fn sign(&self, purpose: &str, content: &[u8]) -> Vec<u8> {
        let signature = self.mac(purpose, content).finalize().into_bytes();
        content.iter().chain(signature.iter().take(SIGNATURE_BYTES)).copied().collect()
    }

    /// The content, if it was signed for this purpose.
    pub fn verify<'a>(&self, purpose: &str, signed: &'a [u8]) -> Option<&'a [u8]> {
        let (content, signature) = signed.split_last_chunk::<SIGNATURE_BYTES>()?;
        self.mac(purpose, content).verify_truncated_left(signature).is_ok().then_some(content)
    }

    /// A key for something else, which says nothing of this one.
    pub fn derive(&self, purpose: &str, content: &[u8]) -> [u8; 32] {
        self.mac(purpose, content).finalize().into_bytes().into()
    }

    fn mac(&self, purpose: &str, content: &[u8]) -> Hmac<Sha256> {
        self.signer.clone().chain_update(purpose).chain_update([0]).chain_update(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_text_opens_only_whole_with_its_key_and_for_its_purpose() {
        let [vault, other] = [(); 2].map(|()| Vault::new(&Vault::random_key()).unwrap());
        let sealed = vault.seal("a", b"content");
        assert_eq!(vault.open("a", &sealed).unwrap(), b"content");
        assert_ne!(vault.seal("a", b"content"), sealed);
        let refused =
            [vault.open("b", &sealed), other.open("a", &sealed), vault.open("a", &format!("AAAA{sealed}"))];
        assert_eq!(refused, [None, None, None]);
        assert!(Vault::new("too short").is_none());
    }
}
