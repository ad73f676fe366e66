//! From `ssl` settings to rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::socket::Socket;
use crate::{Ssl, Verify};

pub struct Tls {
    connect: MakeRustlsConnect,
    server_name: String,
}

impl Tls {
    /// Reads files, and so blocks. The driver wants a connector even when TLS is off.
    pub fn load(ssl: &Ssl, host: &str) -> Result<Tls, String> {
        let provider = Arc::new(provider());
        let verifier = match ssl.verify {
            Verify::Peer if ssl.enable => Verifier::trusting(&ssl.cacertfile, &provider)?,
            _ => Verifier { chains: None, pinned: Vec::new() },
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = if ssl.enable && !ssl.certfile.is_empty() {
            builder.with_client_cert_resolver(Arc::new(identity(ssl, &provider)?))
        } else {
            builder.with_no_client_auth()
        };
        config.enable_sni = ssl.announces_name();
        Ok(Tls {
            connect: MakeRustlsConnect::new(config),
            server_name: ssl.server_name(host).into(),
        })
    }

    pub fn connector(&self) -> <MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect {
        let mut connect = self.connect.clone();
        let Ok(connector) =
            MakeTlsConnect::<Socket>::make_tls_connect(&mut connect, &self.server_name);
        connector
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds everywhere")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

fn certificates(field: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&emqx_agent_files::read(field, path)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("`{field}` holds no PEM certificate"))
}

fn identity(ssl: &Ssl, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
    let key = PrivateKeyDer::from_pem_slice(&emqx_agent_files::read("ssl.keyfile", &ssl.keyfile)?)
        .ok()
        .and_then(|key| provider.key_provider.load_private_key(key).ok())
        .ok_or("`ssl.keyfile` holds no unencrypted PEM key of a supported kind")?;
    Ok(CertifiedKey::new(certificates("ssl.certfile", &ssl.certfile)?, key).into())
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any server.
    chains: Option<Arc<WebPkiServerVerifier>>,
    /// The content of `cacertfile`.
    pinned: Vec<CertificateDer<'static>>,
}

impl Verifier {
    fn trusting(cacertfile: &str, provider: &Arc<CryptoProvider>) -> Result<Verifier, String> {
        let (trusted, pinned) = match cacertfile {
            "" => (rustls_native_certs::load_native_certs().certs, Vec::new()),
            path => certificates("ssl.cacertfile", path).map(|found| (found.clone(), found))?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        let chains =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(provider))
                .build()
                .map_err(|_| "there is no certificate to trust; name one in `ssl.cacertfile`")?;
        Ok(Verifier { chains: Some(chains), pinned })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which webpki
            // refuses for a server, having checked its dates. The operator trusts this very one.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.pinned.contains(certificate) =>
            {
                verify_server_name(&certificate.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.as_ref().map_or(Ok(HandshakeSignatureValid::assertion()), |chains| {
            chains.verify_tls12_signature(message, certificate, signature)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.as_ref().map_or(Ok(HandshakeSignatureValid::assertion()), |chains| {
            chains.verify_tls13_signature(message, certificate, signature)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
