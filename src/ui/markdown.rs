//! Shows a fact's Markdown, with nothing in it that runs, loads or leads anywhere.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::widgets::visible;

/// A reader gets every word of the text. So if rendering would drop one, it is shown as typed.
pub fn render(text: &str) -> Markup {
    let text = visible(text);
    let (mut events, mut targets) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        events.push(match event {
            Event::Html(tags) | Event::InlineHtml(tags) => Event::Text(tags),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(
                Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
            ) => {
                let is_shown = matches!(link_type, LinkType::Autolink | LinkType::Email);
                targets.push(if is_shown { String::new() } else { format!(" ({dest_url})") });
                continue;
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::Text(targets.pop().unwrap_or_default().into())
            }
            // A fact's headings rank below the page's own.
            Event::Start(Tag::Heading { .. }) => Event::Html("<h4>".into()),
            Event::End(TagEnd::Heading(_)) => Event::Html("</h4>".into()),
            // Alignment would be an inline style.
            Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
            Event::SoftBreak => Event::HardBreak,
            other => other,
        });
    }
    let shown = events.iter().flat_map(|event| match event {
        Event::Text(text) | Event::Code(text) => text.chars(),
        _ => "".chars(),
    });
    let is_letter = |c: &char| c.is_alphanumeric();
    if !shown.filter(is_letter).eq(text.chars().filter(is_letter)) {
        return html! { div.text.typed { (text) } };
    }
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events.into_iter());
    html! { div.text.rendered { (PreEscaped(rendered)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_that_would_run_load_or_lead_away_stays_text() {
        for text in [
            "<script>alert(1)</script>",
            "a <img src=x onerror=alert(1)> b",
            "[here](javascript:alert(1)) <http://a.example>",
            "![a](http://a.example/a.png)",
            "[a][b]\n\n[b]: http://a.example",
            "| a |\n|--:|\n| b |",
            "```\"><script>\nx\n```",
        ] {
            let page = render(text).0;
            let parts = ["<script", "<img", "<a ", "style="];
            assert!(!parts.iter().any(|part| page.contains(part)), "{page}");
        }
        assert!(render("**a** [b](c)").0.contains("<strong>a</strong> b (c)"));
    }

    #[test]
    fn no_word_is_dropped_or_hidden() {
        for text in ["[a]: hidden", "[a](b \"hidden\")", "| a |\n|---|\n| b | hidden |"] {
            assert!(render(text).0.contains("hidden"), "{text}");
        }
        assert!(render("a\u{202e}b &#x202e;").0.contains("a\\u{202e}b &amp;#x202e;"));
    }
}
