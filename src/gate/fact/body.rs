//! A fact's body as it is served, and where each part of it stands in the file.

use super::comments::{self, TooMany};
use crate::text;

pub struct Body {
    pub text: Box<str>,
    /// The line of the file that the body starts on.
    first_line: usize,
    /// For each comment that was cut: the offset in `text`, and the line ends that went with it.
    cuts: Vec<(usize, usize)>,
}

impl Body {
    pub fn whole(text: &str, first_line: usize) -> Self {
        Self { text: text.into(), first_line, cuts: Vec::new() }
    }

    pub fn without_comments(text: &str, first_line: usize) -> Result<Self, TooMany> {
        let (mut kept, mut cuts, mut rest) = (String::with_capacity(text.len()), Vec::new(), 0);
        for comment in comments::all(text)? {
            kept += &text[rest..comment.start];
            cuts.push((kept.len(), line_ends(&text[comment.clone()])));
            rest = comment.end;
        }
        kept += &text[rest..];
        Ok(Self { text: kept.into(), first_line, cuts })
    }

    /// The line of the first comment that was cut.
    pub fn first_cut(&self) -> Option<usize> {
        self.cuts.first().map(|&(offset, _)| self.first_line + line_ends(&self.text[..offset]))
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
            while let Some((_, lines)) = cuts.next_if(|(at, _)| *at <= offset) {
                line += lines;
            }
            line
        }
    }
}

fn line_ends(text: &str) -> usize {
    text::line_at(text, text.len()) - 1
}
