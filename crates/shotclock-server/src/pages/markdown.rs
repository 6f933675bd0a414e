//! An agent's Markdown as HTML that can run nothing and load nothing.

use pulldown_cmark::{
    Alignment, CodeBlockKind, CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html,
};
use shotclock_core::text::inert;

const SAFE_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];
/// Short rows are filled to their table's width, so a small text can have millions of cells.
const MAX_EVENTS: usize = 100_000;

/// Every tag in the result is one that the renderer makes. HTML in `markdown` stays text. `None` if it would be huge.
pub(super) fn to_html(markdown: &str) -> Option<String> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // What is to close each link or image that is open.
    let mut link_ends = Vec::new();
    let mut events = Vec::new();
    for event in Parser::new_ext(markdown, options) {
        if events.len() > MAX_EVENTS {
            return None;
        }
        events.extend(match event {
            // An entity may stand for a character that the file itself would have lost.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => Some(as_text(&text)),
            // An image would tell its host that the page was read, so it is only linked to.
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                let is_safe = SAFE_SCHEMES.iter().any(|scheme| dest_url.starts_with(scheme));
                link_ends.push(if is_safe {
                    Event::End(TagEnd::Link)
                } else {
                    as_text(&format!(" ({dest_url})"))
                });
                let link =
                    Tag::Link { link_type, title: dest_url.clone(), dest_url, id: CowStr::Borrowed("") };
                is_safe.then_some(Event::Start(link))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => link_ends.pop(),
            Event::Start(tag) => Some(Event::Start(plain(tag))),
            Event::End(TagEnd::Heading(level)) => Some(Event::End(TagEnd::Heading(below_the_pages(level)))),
            Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
            event => Some(event),
        });
    }
    let mut html = String::new();
    html::push_html(&mut html, events.into_iter());
    Some(html)
}

fn as_text(text: &str) -> Event<'static> {
    Event::Text(inert(text).into())
}

/// `tag` with no class, id or style of the author's.
fn plain(tag: Tag<'_>) -> Tag<'_> {
    match tag {
        Tag::Heading { level, .. } => {
            Tag::Heading { level: below_the_pages(level), id: None, classes: Vec::new(), attrs: Vec::new() }
        }
        Tag::CodeBlock(_) | Tag::HtmlBlock => Tag::CodeBlock(CodeBlockKind::Indented),
        Tag::Table(columns) => Tag::Table(vec![Alignment::None; columns.len()]),
        tag => tag,
    }
}

fn below_the_pages(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_runs_loads_or_leads_into_the_server() {
        for (markdown, html) in [
            ("# A *b*", "<h3>A <em>b</em></h3>"),
            ("<script>x</script>", "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>"),
            ("a <img src=x onerror=y>", "<p>a &lt;img src=x onerror=y&gt;</p>"),
            ("[a](javascript:x) [b](/sign-out) c&#x202e;", "<p>a (javascript:x) b (/sign-out) c</p>"),
            ("![a](https://h/i.png)", r#"<p><a href="https://h/i.png" title="https://h/i.png">a</a></p>"#),
            ("```x\" onclick=y\nz\n```", "<pre><code>z\n</code></pre>"),
        ] {
            assert_eq!(to_html(markdown).unwrap().trim(), html);
        }
        assert_eq!(
            to_html(&format!("{}|\n{}|\n{}", "|a".repeat(300), "|-".repeat(300), "x\n".repeat(300))),
            None
        );
    }
}
