//! The user and password in a URL, which no message may show.

/// The `user:password` part of a URL.
pub fn in_url(url: &str) -> Option<&str> {
    let authority =
        url.split_once("://")?.1.split(|c: char| c == '/' || c.is_whitespace()).next()?;
    Some(authority.rsplit_once('@')?.0)
}

/// `text` without the user and password of any URL in it.
pub fn redact(text: &str) -> String {
    let words = text.split_inclusive(char::is_whitespace);
    words
        .map(|word| in_url(word).map_or(word.into(), |it| word.replacen(&format!("{it}@"), "", 1)))
        .collect()
}
