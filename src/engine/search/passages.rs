//! Cuts a long note into passages, since one sentence is lost in the meaning of a whole page.

use unicode_segmentation::UnicodeSegmentation;

/// About three sentences.
const MAX_BYTES: usize = 320;
/// A paragraph that is shorter, such as a heading, stays with what follows it.
const MIN_BYTES: usize = 40;

/// At least one. Together they are the whole text.
pub fn split(text: &str) -> Vec<&str> {
    if text.len() <= MAX_BYTES {
        return vec![text];
    }
    let mut passages = Vec::new();
    let (mut start, mut end, mut after_blank_line) = (0, 0, false);
    for piece in text.split_sentence_bounds().flat_map(within_limit) {
        let is_blank = piece.trim().is_empty();
        let is_full = end - start + piece.len() > MAX_BYTES;
        if !is_blank && end - start >= MIN_BYTES && (is_full || after_blank_line) {
            passages.push(&text[start..end]);
            start = end;
        }
        after_blank_line = is_blank;
        end += piece.len();
    }
    passages.push(&text[start..]);
    passages
}

/// Cuts a long sentence between words. A run without spaces is cut after a mark such as a comma,
/// or else left whole, so that no term is lost.
fn within_limit(sentence: &str) -> Vec<&str> {
    if sentence.len() <= MAX_BYTES {
        return vec![sentence];
    }
    sentence.split_inclusive(|c: char| c.is_whitespace() || ",;，、；".contains(c)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_is_cut_at_paragraphs_and_sentences_and_nothing_is_lost() {
        let sentence = "The river was high again after a week of rain. ";
        let needle = "# Keys\n\nThe spare key is with the neighbour downstairs.\n\n";
        let clean = format!("{}\n\n{needle}{}", sentence.repeat(20), "word ".repeat(200));
        for newline in ["\n", "\r\n"] {
            let text = clean.replace('\n', newline);
            let passages = split(&text);
            assert_eq!(passages.concat(), text);
            assert!(passages.contains(&&*needle.replace('\n', newline)), "{passages:?}");
            assert!(passages.iter().all(|it| it.len() <= MAX_BYTES + MIN_BYTES), "{passages:?}");
        }
        assert_eq!(split("One.\n\nTwo.\n"), ["One.\n\nTwo.\n"]);
    }
}
