//! A fact's body without its comments, and where each piece of it stands in the file.

use std::ops::Range;

use crate::text;

pub struct Body {
    pub text: Box<str>,
    /// The line of the file that the body starts on.
    first_line: usize,
    cuts: Vec<Cut>,
}

/// A comment that was cut.
struct Cut {
    /// In the body as it was typed.
    range: Range<usize>,
    /// In [`Body::text`].
    at: usize,
    line_ends: usize,
}

impl Body {
    /// `comments` are in order and apart.
    pub fn without(comments: &[Range<usize>], typed: &str, first_line: usize) -> Self {
        let (mut kept, mut cuts, mut rest) = (String::with_capacity(typed.len()), Vec::new(), 0);
        for comment in comments {
            kept += &typed[rest..comment.start];
            let line_ends = line_ends(&typed[comment.clone()]);
            cuts.push(Cut { range: comment.clone(), at: kept.len(), line_ends });
            rest = comment.end;
        }
        kept += &typed[rest..];
        Self { text: kept.into(), first_line, cuts }
    }

    /// Each comment that was cut: where it would stand in the text, and where it was typed.
    pub fn cuts(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.cuts.iter().map(|cut| (cut.at, cut.range.clone()))
    }

    /// The offset in the text for one in the body as it was typed.
    pub fn offset(&self, typed: usize) -> usize {
        let earlier = &self.cuts[..self.cuts.partition_point(|cut| cut.range.start < typed)];
        earlier.last().map_or(typed, |cut| cut.at + typed.saturating_sub(cut.range.end))
    }

    /// The line of the file that holds `part`, which is a slice of the text.
    pub fn line_of(&self, part: &str) -> usize {
        self.line_finder()(text::offset_of(&self.text, part))
    }

    /// Gives the line of the file for each offset. The offsets must not fall.
    pub fn line_finder(&self) -> impl FnMut(usize) -> usize {
        let (mut line, mut reached, mut cuts) = (self.first_line, 0, self.cuts.iter().peekable());
        move |offset| {
            line += line_ends(&self.text[reached..offset]);
            reached = offset;
            while let Some(cut) = cuts.next_if(|cut| cut.at <= offset) {
                line += cut.line_ends;
            }
            line
        }
    }
}

fn line_ends(text: &str) -> usize {
    text::line_at(text, text.len()) - 1
}
