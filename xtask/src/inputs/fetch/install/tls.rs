//! Which certificates and versions of TLS a connection accepts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion,
};

/// Trusts the certificates in `bundle`, or else those that the system does.
pub(super) fn config(
    bundle: Option<&Path>,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<Arc<ClientConfig>> {
    ensure!(
        !versions.is_empty(),
        "Cargo's `http.ssl-version` allows neither TLS 1.2 nor 1.3, and no other is supported"
    );
    // The other provider is a large C build, and what is downloaded is checked against its digest anyway.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier: Arc<dyn ServerCertVerifier> = match bundle {
        Some(file) => Arc::new(CertificateBundleVerifier::read(file, provider.clone()).with_context(|| {
            format!("cannot read the certificates in {}, which Cargo's configuration names", file.display())
        })?),
        None => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
    };
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions)?;
    Ok(Arc::new(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()))
}

/// Checks a server against a file of certificates.
#[derive(Debug)]
struct CertificateBundleVerifier {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl CertificateBundleVerifier {
    fn read(file: &Path, provider: Arc<CryptoProvider>) -> Result<Self> {
        let certificates: Vec<_> = CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        ensure!(!roots.is_empty(), "it holds none in the PEM format");
        // With OpenSSL, Cargo's bundle replaces the system's bundle, but not its folder of certificates.
        if cfg!(target_os = "linux") {
            let folder = std::env::var_os("SSL_CERT_DIR").map_or_else(|| "/etc/ssl/certs".into(), PathBuf::from);
            let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            // OpenSSL looks only at the files that are named by a hash and a number.
            let is_numbered =
                |file: &PathBuf| file.extension().is_some_and(|it| it.to_string_lossy().parse::<u8>().is_ok());
            roots.add_parsable_certificates(files.filter(is_numbered).flat_map(CertificateDer::from_pem_file));
        }
        Ok(Self { certificates, chains: WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()? })
    }
}

impl ServerCertVerifier for CertificateBundleVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(own, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority's. curl lets a server present such a
            // one if it is in the bundle; webpki objects, once it has found the dates good.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(error)))
                if error.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.certificates.contains(own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
