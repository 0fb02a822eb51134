//! A connection whose two ends each know the other's public key beforehand: TLS 1.3 with raw keys, so that there are
//! no authorities, names or expiry dates.

use std::sync::Arc;
use std::{fmt, io};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::link::Transport;

/// What stands before the seed in the PKCS #8 form of an Ed25519 key.
const KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub type Seed = [u8; 32];

/// One end's pair of keys.
#[derive(Clone)]
pub struct Identity {
    keys: Arc<CertifiedKey>,
    pub public: PublicKey,
}

/// Written in hex.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Vec<u8>);

impl Identity {
    pub fn new(seed: &Seed) -> io::Result<Self> {
        let key =
            ring::sign::any_eddsa_type(&[KEY_PREFIX, seed].concat().into()).map_err(io::Error::other)?;
        let public = key.public_key().ok_or(io::ErrorKind::Unsupported)?.to_vec();
        Ok(Self {
            keys: Arc::new(CertifiedKey::new(vec![public.clone().into()], key)),
            public: PublicKey(public),
        })
    }

    /// Fails unless `other` answers there. The caller sets the deadline.
    pub async fn dial(
        &self,
        address: impl ToSocketAddrs,
        other: &PublicKey,
    ) -> io::Result<Box<dyn Transport>> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(other.clone()))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.keys.clone())));
        config.resumption = Resumption::disabled();
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::from(socket.peer_addr()?.ip());
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await?))
    }

    /// Fails unless it is `other` who has dialled. The caller sets the deadline.
    pub async fn answer(&self, socket: TcpStream, other: &PublicKey) -> io::Result<Box<dyn Transport>> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .with_client_cert_verifier(Arc::new(other.clone()))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.keys.clone())));
        config.send_tls13_tickets = 0;
        socket.set_nodelay(true)?;
        Ok(Box::new(TlsAcceptor::from(Arc::new(config)).accept(socket).await?))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(&self.0))
    }
}

impl std::str::FromStr for PublicKey {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        hex::decode(text).map(Self).map_err(|_| io::Error::other("a public key is written in hex"))
    }
}

#[expect(deprecated, reason = "the other provider needs a long C build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

impl PublicKey {
    fn recognise(&self, shown: &CertificateDer<'_>) -> Result<(), Error> {
        if **shown == *self.0 { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// What the verifiers of both ends have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &self.0.as_slice().into(), signed, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for PublicKey {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.recognise(shown).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for PublicKey {
    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.recognise(shown).map(|()| ClientCertVerified::assertion())
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    signature_checks!();
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn bytes_pass_only_between_the_two_that_expect_each_other() {
        let [caller, callee, stranger] = [1, 2, 3].map(|byte| Identity::new(&[byte; 32]).unwrap());
        // It shows the right public key, without having its private one.
        let posing_as = |other: &Identity| Identity {
            keys: Arc::new(CertifiedKey::new(other.keys.cert.clone(), stranger.keys.key.clone())),
            public: other.public.clone(),
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for (dialling, answering, passes) in [
            (&caller, &callee, true),
            (&stranger, &callee, false),
            (&caller, &stranger, false),
            (&posing_as(&caller), &callee, false),
            (&caller, &posing_as(&callee), false),
        ] {
            let sending = async {
                let expected = callee.public.to_string().parse()?;
                let mut stream = dialling.dial(listener.local_addr()?, &expected).await?;
                stream.write_u8(7).await?;
                stream.flush().await
            };
            let receiving =
                async { answering.answer(listener.accept().await?.0, &caller.public).await?.read_u8().await };
            assert_eq!(tokio::join!(sending, receiving).1.ok(), passes.then_some(7));
        }
    }
}
