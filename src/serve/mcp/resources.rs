//! The view's files as resources. A cached answer would outlive a revocation and miss the ledger,
//! so each is private and has no lifetime.

use base64::prelude::{BASE64_STANDARD, Engine};
use doss_session::search::{self, NOTICE};
use doss_session::view::README;
use doss_session::{Level, Session, Topic, is_attachment};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::model::{
    CacheScope, ErrorData, ListResourceTemplatesResult, ListResourcesResult, MetaObject,
    ReadResourceResult, Resource, ResourceContents, ResourceTemplate,
};
use serde_json::json;

use super::UNAVAILABLE;
use super::pages::{Page, page};

const ROOT: &str = "doss://view/";
const FACTS: &str = "self/";
const GUIDE: &str = "README.md";
pub const ACCESS: &str = "access.json";
pub const MANIFEST: &str = "manifest.json";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// The name in the view of the fact at `path` in `self/`.
pub fn fact_file(path: &str) -> String {
    [FACTS, path].concat()
}

pub fn uri_of(name: &str) -> String {
    format!("{ROOT}{}", utf8_percent_encode(name, ESCAPED))
}

/// The name in the view that `uri` stands for, whether or not there is such a file.
pub fn file_at(uri: &str) -> Option<String> {
    Some(percent_decode_str(uri.strip_prefix(ROOT)?).decode_utf8().ok()?.into_owned())
}

pub fn list(view: &Session, cursor: Option<&str>) -> Result<ListResourcesResult, ErrorData> {
    let facts = view.facts().into_iter().map(|(path, offer)| (fact_file(&path), Some(offer)));
    let files = [GUIDE, ACCESS, MANIFEST].map(|name| (name.to_owned(), None));
    let Page { items, next_cursor } = page(
        &format!("resources for {}", view.requester()),
        files.into_iter().chain(facts).collect(),
        cursor,
    )
    .map_err(|why| ErrorData::invalid_params(why, None))?;
    let resources = items.into_iter().map(|(name, offer)| {
        let resource = Resource::new(uri_of(&name), &name).with_mime_type(mime_type(&name));
        let Some(offer) = offer else { return resource };
        let topic = Topic::of_file(&name[FACTS.len()..]);
        resource.with_size(offer.fingerprint().len.into()).with_meta(label(&topic, offer.level()))
    });
    let listed = ListResourcesResult::with_all_items(resources.collect());
    let listed = ListResourcesResult { next_cursor, ..listed };
    Ok(listed.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
}

pub fn templates() -> ListResourceTemplatesResult {
    let fact = ResourceTemplate::new(format!("{ROOT}{FACTS}{{+path}}"), "fact");
    ListResourceTemplatesResult::with_all_items(vec![fact.with_description(NOTICE)])
}

pub fn read(view: &Session, uri: &str) -> Result<ReadResourceResult, ErrorData> {
    let absent = || ErrorData::resource_not_found("no such resource is available", None);
    let name = file_at(uri).filter(|_| !view.is_over()).ok_or_else(absent)?;
    let contents = match &*name {
        GUIDE => ResourceContents::text(README, uri),
        ACCESS => ResourceContents::text(view.access_json(), uri),
        MANIFEST => ResourceContents::text(view.manifest().to_json(), uri),
        _ if is_attachment(&name) => {
            let path = name.strip_prefix(FACTS).ok_or_else(absent)?;
            let file = (view.read(path, rustix::process::getuid().as_raw()))
                .map_err(|_| ErrorData::internal_error(UNAVAILABLE, None))?
                .ok_or_else(absent)?;
            ResourceContents::blob(BASE64_STANDARD.encode(file.bytes()), uri)
                .with_meta(label(&Topic::of_file(path), Level::Full))
        }
        _ => {
            let fact = search::read(view, name.strip_prefix(FACTS).ok_or_else(absent)?)
                .map_err(|_| ErrorData::internal_error(UNAVAILABLE, None))?
                .ok_or_else(absent)?;
            ResourceContents::text(&*fact.text, uri).with_meta(label(&fact.topic, fact.level))
        }
    };
    let read = ReadResourceResult::new(vec![contents.with_mime_type(mime_type(&name))]);
    Ok(read.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
}

fn mime_type(name: &str) -> &'static str {
    match &*name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase() {
        "md" => "text/markdown",
        "json" => "application/json",
        "txt" => "text/plain",
        "pdf" => "application/pdf",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => "application/octet-stream",
    }
}

fn label(topic: &Topic, level: Level) -> MetaObject {
    MetaObject(rmcp::model::object(json!({"topic": topic, "level": level, "notice": NOTICE})))
}
