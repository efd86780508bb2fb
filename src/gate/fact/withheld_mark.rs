//! The line by which sync withholds a fact until its owner confirms it. It is `status: suggested`,
//! so that the Go tool and every release obey it, and its comment tells it from a real suggestion.

use super::fence;
use crate::diagnostic::{Code, Diagnostic};
use crate::text;

const LINE: &str = "status: suggested # withheld by doss sync; delete this line to serve the fact";

/// `text` with the mark at the top of its frontmatter. All that it held is still in it.
pub fn add(text: &str) -> String {
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let Some((yaml, _)) = fence::split("", text).ok().and_then(|parts| parts.frontmatter) else {
        return format!("---{end}{LINE}{end}---{end}{text}");
    };
    if warning("", yaml, 0).is_some() {
        return text.to_owned();
    }
    let start = text::offset_of(text, yaml);
    let mut marked = format!("{}{LINE}{end}", &text[..start]);
    for line in text::lines(yaml) {
        let is_status = fence::key_of(line).is_some_and(|key| key.eq_ignore_ascii_case("status"));
        marked += if is_status && !line.starts_with([' ', '\t', '{']) { "# " } else { "" };
        marked += line;
    }
    marked + &text[start + yaml.len()..]
}

/// `W_WITHHELD`, if this frontmatter holds the mark.
pub fn warning(path: &str, yaml: &str, lines_above: usize) -> Option<Diagnostic> {
    let index = text::lines(yaml).position(|line| line.trim_end() == LINE)?;
    let message = "a sync withheld this, since a change from another device would have exposed it";
    Some(
        Diagnostic::new(path, Code::WarnWithheld, message)
            .at(lines_above + index + 1)
            .hint("check its text and its rule, then delete this line"),
    )
}

#[cfg(test)]
mod tests {
    use super::super::Fact;
    use super::*;

    fn is_served(text: &str) -> bool {
        Fact::parse("a.md", text.as_bytes(), &Default::default())
            .is_ok_and(|it| !it.summary.is_suggested())
    }

    #[test]
    fn a_marked_fact_is_sound_and_withheld_until_the_line_is_deleted() {
        for text in [
            "body",
            "# Title\r\n\r\nbody\r\n",
            "---\n---\nbody\n",
            "\n---\nrough: x\n---\nbody\n",
            "---\r\nStatus: active\r\nrough: |\r\n  status: x\r\n---\r\nbody",
        ] {
            let marked = add(text);
            let fact = Fact::parse("a.md", marked.as_bytes(), &Default::default()).unwrap();
            assert!(fact.summary.is_suggested(), "{marked}");
            assert!(fact.remarks.iter().any(|it| it.code == Code::WarnWithheld), "{marked}");
            assert!(text.lines().all(|line| marked.contains(line)), "{marked}");
            assert_eq!(add(&marked), marked);
            let confirmed = String::from_iter(text::lines(&marked).filter(|it| !it.contains(LINE)));
            assert!(is_served(&confirmed), "{confirmed}");
        }
    }

    #[test]
    fn frontmatter_that_the_line_does_not_fit_is_withheld_as_a_fault() {
        for text in ["---\n{rough: x, status: active}\n---\nbody", "---\n  rough: x\n---\nbody"] {
            assert!(is_served(text) && !is_served(&add(text)), "{text}");
        }
    }
}
