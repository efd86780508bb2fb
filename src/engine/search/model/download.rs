//! Fetches a pinned file from Hugging Face, obeying the variables of its own clients. This is the
//! only part of search that uses the network, and it sends nothing of a vault.
//!
//! The `hf-hub` crate would do this, but its light client cannot be given the system's
//! certificates, and its other one brings in a second HTTP stack and the Xet storage client.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{PinnedFile, REPOSITORY, REVISION};
use crate::progress::Progress;

const ENDPOINT: &str = "https://huggingface.co";
const TIMEOUT_SECONDS: u32 = 30;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn fetch(file: &PinnedFile, progress: &Progress) -> Result<Vec<u8>> {
    if let Some(cached) = cached_snapshot().and_then(|folder| file.read_in(&folder).ok()) {
        return Ok(cached);
    }
    let endpoint = variable("HF_ENDPOINT").unwrap_or(ENDPOINT.into());
    let endpoint = endpoint.trim_end_matches('/');
    let url = format!("{endpoint}/{REPOSITORY}/resolve/{REVISION}/{}", file.path);
    download(file, &url, progress).map_err(|why| {
        anyhow::anyhow!(
            "cannot download {} of {REPOSITORY}: {why:#} — try again, or copy the files here \
             and use `doss model install --from DIR`",
            file.path
        )
    })
}

/// Where Hugging Face's own clients would have put this revision.
fn cached_snapshot() -> Option<PathBuf> {
    let path = |name| variable(name).map(PathBuf::from);
    let caches =
        || path("XDG_CACHE_HOME").or_else(|| Some(crate::dirs::home().ok()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    let hub = path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")))?;
    Some(hub.join(format!("models--{}/snapshots/{REVISION}", REPOSITORY.replace('/', "--"))))
}

fn download(file: &PinnedFile, url: &str, progress: &Progress) -> Result<Vec<u8>> {
    let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    ensure!(!matches!(&*offline, "1" | "true" | "yes" | "on"), "HF_HUB_OFFLINE is set");
    let mut request = agent()?.get(url);
    if let Some(token) = variable("HF_TOKEN") {
        // The client does not pass this on when it is redirected.
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let source = request.call()?.into_body().into_reader();
    file.read_from(Counted { source, file, so_far: 0, progress })
}

/// It takes proxies from the usual variables.
fn agent() -> Result<ureq::Agent> {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").map_or(Ok(TIMEOUT_SECONDS), |it| it.parse());
    let seconds = seconds.context("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds")?;
    let timeout = Some(Duration::from_secs(seconds.into()));
    // The system's, or those that SSL_CERT_FILE and SSL_CERT_DIR name.
    let trusted = rustls_native_certs::load_native_certs().certs;
    let trusted = Vec::from_iter(trusted.iter().map(|der| Certificate::from_der(der).to_owned()));
    let roots =
        if trusted.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&trusted) };
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(roots).build())
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_per_read(timeout);
    Ok(config.build().into())
}

struct Counted<'a, R> {
    source: R,
    file: &'a PinnedFile,
    so_far: usize,
    progress: &'a Progress,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let got = self.source.read(buffer)?;
        self.so_far += got;
        let percent = self.so_far * 100 / self.file.bytes;
        self.progress.set(format!("downloading {}: {percent}%", self.file.name()));
        Ok(got)
    }
}
