//! The server's certificate, which follows its files when they are renewed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use tokio_rustls::TlsAcceptor;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

pub struct Certificate {
    chain_path: PathBuf,
    key_path: PathBuf,
    current: Mutex<Current>,
}

struct Current {
    loaded: Loaded,
    checked: Instant,
    /// What the files held then, which may not have been usable.
    files: Option<[Vec<u8>; 2]>,
}

struct Loaded {
    config: Arc<ServerConfig>,
    leaf: CertificateDer<'static>,
}

impl Certificate {
    /// From PEM files: the chain, which starts with the server's own certificate, and its key.
    pub fn load(chain_path: &Path, key_path: &Path) -> Result<Self> {
        let files = contents(chain_path, key_path);
        let loaded = Loaded::read(chain_path, key_path)?;
        let current = Current { loaded, checked: Instant::now(), files }.into();
        Ok(Self { chain_path: chain_path.into(), key_path: key_path.into(), current })
    }

    /// Halfway through a renewal the two files do not match, and the old certificate stays.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let mut current = self.current.lock();
        if current.checked.elapsed() >= RELOAD_INTERVAL {
            current.checked = Instant::now();
            let files = contents(&self.chain_path, &self.key_path);
            if current.files != files {
                current.files = files;
                match Loaded::read(&self.chain_path, &self.key_path) {
                    Ok(loaded) => current.loaded = loaded,
                    Err(why) => log::warn!("the earlier certificate stays in use: {why:#}"),
                }
            }
        }
        current.loaded.config.clone().into()
    }

    pub(super) fn covers(&self, host: &str) -> bool {
        let leaf = &self.current.lock().loaded.leaf;
        let both = ParsedCertificate::try_from(leaf).ok().zip(ServerName::try_from(host).ok());
        both.is_some_and(|(leaf, name)| rustls::client::verify_server_name(&leaf, &name).is_ok())
    }
}

impl Loaded {
    fn read(chain_path: &Path, key_path: &Path) -> Result<Self> {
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
}

fn contents(chain_path: &Path, key_path: &Path) -> Option<[Vec<u8>; 2]> {
    Some([read(chain_path).ok()?, read(key_path).ok()?])
}

fn read(path: &Path) -> Result<Vec<u8>> {
    #[expect(clippy::disallowed_methods, reason = "the owner names the certificate and its key")]
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_owned())
}
