//! Fetches a file of the search model from Hugging Face, obeying the variables of its own clients.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use doss_engine::progress::Progress;
use doss_engine::search::model::{PinnedFile, REPOSITORY, REVISION};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, LOCATION};
use hyper::{Request, Uri};

use super::{Client, within};

const ENDPOINT: &str = "https://huggingface.co";
const TIMEOUT_SECONDS: u32 = 30;
const MAX_REDIRECTS: usize = 10;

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
    super::block_on(download(file, &url, progress)).map_err(|why| {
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
        || path("XDG_CACHE_HOME").or_else(|| Some(doss_engine::dirs::home().ok()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    let hub = path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")))?;
    Some(hub.join(format!("models--{}/snapshots/{REVISION}", REPOSITORY.replace('/', "--"))))
}

async fn download(file: &PinnedFile, url: &str, progress: &Progress) -> Result<Vec<u8>> {
    let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    ensure!(!matches!(&*offline, "1" | "true" | "yes" | "on"), "HF_HUB_OFFLINE is set");
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").map_or(Ok(TIMEOUT_SECONDS), |it| it.parse());
    let seconds = seconds.context("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds")?;
    let timeout = Duration::from_secs(seconds.into());

    let url = url.parse().context("HF_ENDPOINT is not a URL")?;
    let mut body = within(timeout, follow_redirects(url)).await?;
    let mut bytes = Vec::new();
    while bytes.len() <= file.bytes
        && let Some(frame) = within(timeout, async { Ok(body.frame().await.transpose()?) }).await?
    {
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        progress.set(format!("downloading {}: {}%", file.name(), bytes.len() * 100 / file.bytes));
    }
    file.read_from(&*bytes)
}

async fn follow_redirects(mut url: Uri) -> Result<Incoming> {
    let (client, mut token) = (Client::new(), variable("HF_TOKEN"));
    for _ in 0..=MAX_REDIRECTS {
        let mut request = Request::get(&url);
        // Only the first host gets it.
        if let Some(token) = token.take() {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = client.send(request.body(super::whole(""))?).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let location = response.headers().get(LOCATION).filter(|_| status.is_redirection());
        let location = location.with_context(|| format!("the server answered {status}"))?;
        let mut next = Uri::try_from(location.as_bytes())?.into_parts();
        if next.scheme.is_none() {
            (next.scheme, next.authority) = (url.scheme().cloned(), url.authority().cloned());
        }
        url = Uri::from_parts(next)?;
    }
    bail!("it is redirected more than {MAX_REDIRECTS} times")
}
