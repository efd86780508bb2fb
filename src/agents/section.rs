//! Our section in an agent's instructions. All other text is the user's, in whatever encoding.

use std::ops::Range;
use std::path::Path;

use doss_gate::text::printable;

use crate::sync::device::rule_files;

const BEGIN: &str = "<!-- doss:begin -->";
const END: &str = "<!-- doss:end -->";
const MARKERS: [(&str, &str); 2] =
    [(BEGIN, END), ("<!-- dossier:begin -->", "<!-- dossier:end -->")];

/// The section for `vault`, markers included, with LF line ends.
pub fn for_vault(vault: &Path, is_default_path: bool) -> String {
    let vault = vault.to_string_lossy();
    let (vault, router) = (printable(&vault), rule_files::ROUTER);
    let flag = match is_default_path {
        true => "",
        false => " Unless DOSS_HOME names that folder, pass it to `doss` with `--vault`.",
    };
    format!(
        "{BEGIN}\n## The owner's memory (doss)\n\n\
         What is known about your owner is kept in the vault at `{vault}`.{flag} Read \
         `{vault}/{router}` before you use it. After an edit there, run `doss check --changed` and \
         then `doss sync`. Tell other people only what `doss context --for THEIR_ID` \
         gives you.\n{END}\n"
    )
}

pub fn is_in(text: &[u8]) -> bool {
    marked_ranges(&lines(text)).iter().any(|range| range.len() > 1)
}

/// Replaces the first section of `text` with `section`, or appends it, and removes any others.
/// With `None`, removes them all.
pub fn replace(text: &[u8], section: Option<&str>) -> Vec<u8> {
    let lines = lines(text);
    let newline = ["\r\n", "\r"]
        .into_iter()
        .find(|end| lines.first().is_some_and(|line| line.ends_with(end.as_bytes())))
        .unwrap_or("\n");
    let section = section.map(|section| section.replace('\n', newline));
    let mut pending = section.as_ref().map(String::as_bytes);
    let mut kept = Vec::new();
    let mut next = 0;
    for range in marked_ranges(&lines) {
        kept.extend(&lines[next..range.start]);
        next = range.end;
        if let Some(section) = pending.take_if(|_| range.len() > 1) {
            kept.push(section);
        } else if lines.get(next).is_none_or(|line| is_blank(line)) {
            // Remove one adjoining blank line too, so that adding and removing leaves no gap.
            next += usize::from(kept.is_empty() && next < lines.len());
            kept.pop_if(|line| is_blank(line));
        }
    }
    kept.extend(&lines[next..]);
    let mut text = kept.concat();
    if let Some(section) = pending {
        let breaks = text.last().map_or(0, |last| if b"\r\n".contains(last) { 1 } else { 2 });
        text.extend(newline.repeat(breaks).bytes());
        text.extend(section);
    }
    text
}

/// The line range of each section, and a one-line range for each unpaired marker. Text after an
/// unpaired marker is the user's, so an end marker pairs with the nearest begin marker.
fn marked_ranges(lines: &[&[u8]]) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut expected_end = None;
    let mut at = 0;
    while let Some(line) = lines.get(at).map(|line| line.trim_ascii()) {
        if let Some((_, end)) = MARKERS.iter().find(|(begin, _)| line == begin.as_bytes()) {
            expected_end = Some(end.as_bytes());
            found.push(at..at + 1);
        } else if MARKERS.iter().any(|(_, end)| line == end.as_bytes()) {
            match found.last_mut().filter(|_| expected_end.take() == Some(line)) {
                Some(section) => section.end = at + 1,
                None => found.push(at..at + 1),
            }
        } else {
            at += code_block_length(&lines[at..]).unwrap_or(0);
        }
        at += 1;
    }
    found
}

/// If the first line opens a fenced code block, how many more lines the block has. A marker in
/// such a block is a quotation, and is left alone.
fn code_block_length(lines: &[&[u8]]) -> Option<usize> {
    let opening = lines.first()?.trim_ascii();
    let sign = opening.first().filter(|sign| b"`~".contains(sign))?;
    let width = opening.iter().take_while(|byte| *byte == sign).count();
    if width < 3 || opening[width..].contains(&b'`') {
        return None;
    }
    let closes = |line: &[u8]| line.len() >= width && line.iter().all(|byte| byte == sign);
    Some(1 + lines[1..].iter().position(|line| closes(line.trim_ascii()))?)
}

/// Splits `text` into lines with their endings, which may be LF, CRLF or CR.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.chunk_by(|byte, next| !matches!(byte, b'\n' | b'\r') || [*byte, *next] == *b"\r\n")
        .collect()
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}
