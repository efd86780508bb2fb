//! Cuts a long note into passages, since one sentence is lost in the meaning of a whole page, and
//! the rest of the page need not be disclosed.

use std::ops::Range;

use doss_gate::fact::Blocks;
use unicode_segmentation::UnicodeSegmentation;

use crate::vault::ledger::Excerpt;

/// A text up to this size is sent whole, since its sentences tend to qualify each other.
const WHOLE_BYTES: usize = 1000;
/// About three sentences.
const MAX_BYTES: usize = 320;
/// A paragraph that is shorter, and no sentence, stays with what follows it.
const MIN_BYTES: usize = 40;

/// What is sent of `text` for its passage at `place`. `None` for all of it.
pub fn excerpt(text: &str, place: usize) -> Option<Excerpt> {
    let passage = (text.len() > WHOLE_BYTES).then(|| split(text).into_iter().nth(place))??;
    (passage.0.iter().map(Range::len).sum::<usize>() < text.len()).then_some(passage)
}

/// The text of each passage.
pub fn texts(text: &str) -> Vec<String> {
    split(text).iter().map(|passage| passage.of(text).unwrap_or_default()).collect()
}

/// At least one. Each is the headings and the lead-in that it stands under, and then its own
/// sentences.
fn split(text: &str) -> Vec<Excerpt> {
    let mut headings = if text.len() > MAX_BYTES { Blocks::of(text).headings } else { Vec::new() };
    // A long paragraph above a line of dashes is no title, and is not sent with what follows.
    headings.retain(|heading| heading.range.len() <= MAX_BYTES);
    let (mut passages, mut above, mut start) = (Vec::new(), Vec::<(usize, Range<usize>)>::new(), 0);
    for next in headings.iter().map(Some).chain([None]) {
        let title = next.map_or(text.len()..text.len(), |it| whole_lines(text, &it.range, start));
        let (mut bodies, leads) = (cut(text, start..title.start), leads(text, start..title.start));
        // A heading with nothing under it can still be found.
        let is_parent = |(level, _): &(usize, _)| next.is_some_and(|next| *level < next.level);
        if bodies.is_empty() && above.last().is_some_and(|last| !is_parent(last)) {
            bodies.push(start..start);
        }
        let titles = above.iter().map(|(_, title)| title.clone());
        passages.extend(bodies.into_iter().map(|body| {
            let own = leads[..leads.partition_point(|(line, _)| *line <= body.start)].last();
            let own = own.into_iter().flat_map(|(_, leads)| leads.iter().flatten());
            let before =
                own.map(|lead| lead.start..lead.end.min(body.start)).filter(|it| !it.is_empty());
            joined(titles.clone().chain(before).chain([body.clone()]))
        }));
        above.retain(is_parent);
        start = title.end;
        above.extend(next.map(|next| (next.level, title)));
    }
    if passages.is_empty() {
        passages.push(joined(std::iter::once(0..text.len())));
    }
    passages
}

/// What gives a line of a list or a table its sense: a line that ends in a colon, and a header row.
type Leads = [Option<Range<usize>>; 2];

/// The start of each line of a section, and its leads.
fn leads(text: &str, section: Range<usize>) -> Vec<(usize, Leads)> {
    let (mut all, mut start) = (Vec::new(), section.start);
    let (mut colon, mut header) = (None, None);
    for line in doss_gate::text::lines(&text[section]) {
        let (own, words) = (start..start + line.len(), line.trim());
        let if_short = Some(own.clone()).filter(|own| own.len() <= MAX_BYTES);
        let marker = words.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_item = line.starts_with(char::is_whitespace)
            || ["- ", "* ", "+ ", ". ", ") "].iter().any(|mark| marker.starts_with(mark));
        header = words.starts_with('|').then(|| header.unwrap_or(if_short.clone()));
        if header.is_none() && !is_item {
            colon = if_short.filter(|_| words.ends_with([':', '：']));
        }
        all.push((start, [colon.clone(), header.clone().flatten()]));
        start = own.end;
    }
    all
}

fn joined(ranges: impl Iterator<Item = Range<usize>>) -> Excerpt {
    let mut ranges = Vec::from_iter(ranges);
    ranges.dedup_by(|next, range| {
        let follows = range.end == next.start;
        range.end = if follows { next.end } else { range.end };
        follows
    });
    Excerpt(ranges)
}

/// `range` with the rest of its lines, but nothing before `from`.
fn whole_lines(text: &str, range: &Range<usize>, from: usize) -> Range<usize> {
    let start = text[..range.start].rfind(['\n', '\r']).map_or(0, |at| at + 1).max(from);
    let lines = doss_gate::text::lines(&text[start..]);
    let mut ends = lines.scan(start, |end, line| {
        *end += line.len();
        Some(*end)
    });
    start..ends.find(|end| *end >= range.end).unwrap_or(text.len())
}

/// Cuts a section at paragraphs and sentences. Nothing for a blank one.
fn cut(text: &str, section: Range<usize>) -> Vec<Range<usize>> {
    let (own, mut bodies) = (unwrapped(&text[section.clone()]), Vec::new());
    if own.trim().is_empty() {
        return bodies;
    }
    let (mut start, mut end, mut after_blank_line) = (0, 0, false);
    for piece in own.split_sentence_bounds().flat_map(within_limit) {
        let (is_blank, size) = (piece.trim().is_empty(), end - start + piece.len());
        let so_far = own[start..end].trim_end_matches(' ');
        // "3. April", "555 0100" and "Dr. Oh" stay together, within reason.
        let last = so_far.rsplit(' ').next().unwrap_or_default();
        let goes_on = last.trim_end_matches('.').ends_with(char::is_numeric)
            || (last.len() <= 4 && last.ends_with('.') && last.starts_with(char::is_uppercase));
        let is_full = size > if goes_on { 2 * MAX_BYTES } else { MAX_BYTES };
        let is_due = is_full || (after_blank_line && text.len() > MAX_BYTES);
        let is_enough = |it: &str| it.len() >= MIN_BYTES || it.ends_with(['.', '!', '?', '。']);
        if !is_blank && is_due && is_enough(so_far.trim()) {
            bodies.push(start..end);
            start = end;
        }
        after_blank_line = is_blank;
        end += piece.len();
    }
    bodies.push(start..end);
    bodies.into_iter().map(|it| section.start + it.start..section.start + it.end).collect()
}

/// The text with the same offsets, but with spaces where a sentence goes on in the next line.
fn unwrapped(text: &str) -> String {
    let mut unwrapped = String::with_capacity(text.len());
    let mut lines = doss_gate::text::lines(text).peekable();
    while let Some(line) = lines.next() {
        let words = line.trim_end_matches(['\n', '\r']);
        let goes_on = !words.trim().is_empty()
            && lines.peek().is_some_and(|next| next.trim_start().starts_with(char::is_lowercase));
        unwrapped += words;
        unwrapped += if goes_on { &"  "[..line.len() - words.len()] } else { &line[words.len()..] };
    }
    unwrapped
}

/// Cuts a long sentence between words. A run without spaces is cut after a mark such as a comma,
/// or else wherever it is full.
fn within_limit(sentence: &str) -> Vec<&str> {
    if sentence.len() <= MAX_BYTES {
        return vec![sentence];
    }
    let mut pieces = Vec::new();
    for mut word in sentence.split_inclusive(|c: char| c.is_whitespace() || ",;，、；".contains(c))
    {
        while !word.is_empty() {
            let piece;
            (piece, word) = word.split_at(word.floor_char_boundary(MAX_BYTES));
            pieces.push(piece);
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_is_cut_at_paragraphs_and_sentences_and_nothing_is_lost() {
        let sentence = "The river was high again after a\nweek of rain. ";
        let needle = "The spare key is with the neighbour downstairs.\n\n";
        let clean = format!("{}\n\n{needle}{}", sentence.repeat(20), "word ".repeat(200));
        for newline in ["\n", "\r\n"] {
            let text = clean.replace('\n', newline);
            let passages = texts(&text);
            assert_eq!(passages.concat(), text);
            assert!(passages.contains(&needle.replace('\n', newline)), "{passages:?}");
            assert!(passages[0].ends_with("rain. "), "{passages:?}");
            assert!(passages.iter().all(|it| it.len() <= MAX_BYTES + MIN_BYTES), "{passages:?}");
        }
        assert_eq!(texts("# One\n\nTwo.\n"), ["# One\n\nTwo.\n"]);
    }

    #[test]
    fn a_passage_has_the_headings_above_it_and_nothing_of_another_section() {
        let long = "x".repeat(MAX_BYTES);
        let text = format!(
            "Intro.\n# People\n## Ana\n### Phone\n555\n- ## Bo\n```\n# code\n```\n## Cy\n\nPets\n====\n{long}"
        );
        let expected = [
            "Intro.\n",
            "# People\n## Ana\n### Phone\n555\n",
            "# People\n- ## Bo\n```\n# code\n```\n",
            "# People\n## Cy\n",
            &format!("Pets\n====\n{long}"),
        ];
        for newline in ["\n", "\r\n", "\r"] {
            assert_eq!(
                texts(&text.replace('\n', newline)),
                expected.map(|it| it.replace('\n', newline))
            );
        }
    }

    #[test]
    fn an_item_has_its_lead_in_a_row_its_header_and_no_passage_is_long() {
        let (items, rows) = ("- some food\n".repeat(60), "| Al | 555 |\n".repeat(60));
        let text = format!(
            "Never eat:\n\n{items}- peanuts\n\nThe locker is green.\n\n| Name | Phone |\n|--|--|\n{rows}| Zelda | 9 |\n\n{}",
            "护照".repeat(500)
        );
        let passages = texts(&text);
        let with = |word| passages.iter().find(|it| it.contains(word)).expect("a passage");
        assert!(with("peanuts").starts_with("Never eat:\n- some food\n"), "{passages:?}");
        assert!(with("Zelda").starts_with("| Name | Phone |\n| Al"), "{passages:?}");
        assert_eq!(with("locker"), "The locker is green.\n\n");
        assert!(passages.iter().all(|it| it.len() <= 2 * MAX_BYTES), "{passages:?}");
    }

    #[test]
    fn every_word_of_any_text_is_in_a_passage() {
        let pieces =
            ["# ", "## ", "\n", "\r", "\r\n", "> ", "- ", "===", "```", "<!--", "é. ", "1. ", "\t"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let piece = |at| match random.u8(..4) {
                0 => format!("w{at}w"),
                _ => pieces[random.usize(..pieces.len())].into(),
            };
            let text = String::from_iter((0..200).map(piece));
            let passages = texts(&text).concat();
            let mut words = (0..200).map(|at| format!("w{at}w"));
            assert!(words.all(|it| text.contains(&it) == passages.contains(&it)), "{text:?}");
        }
    }
}
