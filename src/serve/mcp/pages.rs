//! Listings, a page at a time.
//!
//! A cursor is the last key of its page and a checksum. So it says nothing of what is hidden, a
//! change between pages neither repeats nor skips an item, and it outlives the server. The checksum
//! tells a cursor that was given out from one that a model made up. It guards no secret.

use doss_session::sha256_hex;

const PAGE: usize = 200;
pub const BAD_CURSOR: &str = "this cursor was never given out — list again without one";

pub struct Page<K, V> {
    pub items: Vec<(K, V)>,
    pub next_cursor: Option<String>,
}

/// The page after `cursor`. `listing` names what is listed, and for whom.
pub fn page<K: AsRef<str>, V>(
    listing: &str,
    mut items: Vec<(K, V)>,
    cursor: Option<&str>,
) -> Result<Page<K, V>, &'static str> {
    let cursor_at = |key: &str| format!("{key}~{}", &sha256_hex(format!("{listing}\0{key}"))[..8]);
    // Models send an empty string for an argument that they mean to leave out.
    if let Some(cursor) = cursor.filter(|cursor| !cursor.is_empty()) {
        let parts = cursor.rsplit_once('~').filter(|(key, _)| cursor_at(key) == cursor);
        let (last, _) = parts.ok_or(BAD_CURSOR)?;
        items.retain(|(key, _)| key.as_ref() > last);
    }
    items.sort_by(|(a, _), (b, _)| a.as_ref().cmp(b.as_ref()));
    let next_cursor = (items.len() > PAGE).then(|| cursor_at(items[PAGE - 1].0.as_ref()));
    items.truncate(PAGE);
    Ok(Page { items, next_cursor })
}
