//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use tokio_rustls::TlsAcceptor;

pub struct Certificate {
    config: Arc<ServerConfig>,
    leaf: CertificateDer<'static>,
}

impl Certificate {
    /// From PEM files: the chain, which starts with the server's own certificate, and its key.
    pub fn load(chain_path: &Path, key_path: &Path) -> Result<Self> {
        let no_chain = || format!("{} is not a certificate in PEM form", chain_path.display());
        let chain = CertificateDer::pem_slice_iter(&read(chain_path)?).collect();
        let chain: Vec<_> = Result::<_, pem::Error>::with_context(chain, no_chain)?;
        let leaf = chain.first().with_context(no_chain)?.clone();
        let key = PrivateKeyDer::from_pem_slice(&read(key_path)?).with_context(|| {
            format!("{} is not an unencrypted private key in PEM form", key_path.display())
        })?;
        // Named, because rustls panics if it has to choose and a host's build has enabled two.
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("the certificate cannot be used with this key")?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self { config: config.into(), leaf })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.clone().into()
    }

    pub(super) fn covers(&self, host: &str) -> bool {
        let (leaf, name) = (ParsedCertificate::try_from(&self.leaf), ServerName::try_from(host));
        let both = leaf.ok().zip(name.ok());
        both.is_some_and(|(leaf, name)| rustls::client::verify_server_name(&leaf, &name).is_ok())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_owned())
}
