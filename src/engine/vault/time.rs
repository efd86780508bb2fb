//! Times as the ledger and the device records hold them.

use jiff::Timestamp;

/// Strict RFC 3339, as the Go tool reads it.
pub fn parse(text: &str) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    let shaped = bytes.len() >= 20
        && (bytes[10], bytes[16]) == (b'T', b':')
        && (text.ends_with('Z') || bytes[bytes.len() - 3] == b':');
    text.parse().ok().filter(|_| shaped)
}

/// To the second, with the local offset.
pub fn local(instant: Timestamp) -> String {
    match jiff::tz::TimeZone::system().to_offset(instant) {
        offset if offset.is_zero() => format!("{instant:.0}"),
        offset => format!("{:.0}", instant.display_with_offset(offset)),
    }
}
