//! An agent's Markdown as HTML that can run nothing and load nothing.

use pulldown_cmark::{
    Alignment, CodeBlockKind, CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html,
};

const SAFE_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// Every tag in the result is one that the renderer makes. HTML in `markdown` stays text.
pub(super) fn to_html(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // For each link or image that is open, whether it has become a link.
    let mut open_links = Vec::new();
    let events = Parser::new_ext(markdown, options).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        // An image would tell its host that the page was read, so it is only linked to.
        Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
            let is_safe = SAFE_SCHEMES.iter().any(|scheme| dest_url.starts_with(scheme));
            open_links.push(is_safe);
            let link = Tag::Link { link_type, title: dest_url.clone(), dest_url, id: CowStr::Borrowed("") };
            is_safe.then_some(Event::Start(link))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => open_links.pop()?.then_some(Event::End(TagEnd::Link)),
        Event::Start(tag) => Some(Event::Start(plain(tag))),
        Event::End(TagEnd::Heading(level)) => Some(Event::End(TagEnd::Heading(below_the_pages(level)))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        event => Some(event),
    });
    let mut html = String::new();
    html::push_html(&mut html, events);
    html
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
            ("[a](javascript:x) [b](/sign-out) [c](//host) <data:x>", "<p>a b c data:x</p>"),
            ("![a](https://h/i.png)", r#"<p><a href="https://h/i.png" title="https://h/i.png">a</a></p>"#),
            ("```x\" onclick=y\nz\n```", "<pre><code>z\n</code></pre>"),
        ] {
            assert_eq!(to_html(markdown).trim(), html);
        }
    }
}
