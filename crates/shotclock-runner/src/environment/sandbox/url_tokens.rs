//! Tokens that a registry takes in its URL: as the user, in the path or in the query.

/// A URL keeps its host, so that a tool does not turn to the public registry for a private package.
const PLACEHOLDER: &str = "redacted";
/// What comes just before a token, at conda's, MyGet's, packagecloud's and Font Awesome's registries, or in a query.
#[rustfmt::skip]
const LEAD_INS: [&str; 11] = [
    "/t/", "/auth/", "/priv/", "/token/", "dl.fontawesome.com/", "token=", "key=", "sig=", "signature=", "secret=",
    "password=",
];
const SEPARATORS: [char; 5] = ['/', '?', '&', '=', '#'];

pub(super) fn without_url_tokens(text: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some(scheme_end) = rest.find("://") {
        let (before, after) = rest.split_at(scheme_end + "://".len());
        let end = after.find(|c: char| c.is_whitespace() || "\"'<>,|".contains(c)).unwrap_or(after.len());
        kept += before;
        let is_http = ["http://", "https://"].iter().any(|scheme| ends_with_ignoring_case(before, scheme));
        kept += &without_tokens(if is_http { without_user(&after[..end]) } else { &after[..end] });
        rest = &after[end..];
    }
    kept + rest
}

/// A name that has no password beside it cannot be told from a token. A tool fills in a variable by itself.
fn without_user(url: &str) -> &str {
    match url.split('/').next().and_then(|authority| authority.rsplit_once('@')) {
        Some((user, _)) if !user.contains('$') => &url[user.len() + 1..],
        _ => url,
    }
}

/// `url` starts with its host.
fn without_tokens(url: &str) -> String {
    let mut kept = String::new();
    for piece in url.split_inclusive(SEPARATORS) {
        let word = piece.trim_end_matches(SEPARATORS);
        let is_announced = LEAD_INS.iter().any(|lead_in| ends_with_ignoring_case(&kept, lead_in))
            && word.len() >= 8
            // A tool fills in a variable by itself.
            && !word.starts_with('$');
        let is_token = is_announced || kept.ends_with('/') && looks_random(word);
        kept += if is_token { PLACEHOLDER } else { word };
        kept += &piece[word.len()..];
    }
    kept
}

fn ends_with_ignoring_case(text: &str, end: &str) -> bool {
    let start = text.len().saturating_sub(end.len());
    text.as_bytes()[start..].eq_ignore_ascii_case(end.as_bytes())
}

/// A name, even in camel case, goes from letters to digits or to a capital far less often than a token does.
fn looks_random(word: &str) -> bool {
    let bytes = word.as_bytes();
    if bytes.len() < 16 || !bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)) {
        return false;
    }
    // Azure names its projects and feeds by UUID.
    if bytes.len() == 36 && uuid::Uuid::try_parse(word).is_ok() {
        return false;
    }
    let is_a_break = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    bytes.iter().all(u8::is_ascii_hexdigit) || bytes.windows(2).filter(is_a_break).count() * 4 >= bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_known_by_its_place_or_its_looks() {
        for (url, token) in [
            ("registry=https://host/TOKEN/acme/\n", "x7Kq-2mPzR9vLw4TbN1c"),
            ("url = \"https://host/TOKEN/acme/python/simple/\"", "aB3dE9fGh2JkLm5N"),
            ("GOPROXY=https://one,https://two/TOKEN|direct", "0123456789abcdef0123456789abcdef"),
            ("- https://host/t/TOKEN/channel", "ab-made-up"),
            ("<url>https://host/F/feed/auth/TOKEN/maven</url>", "123e4567-e89b-12d3-a456-426614174000"),
            ("https://host/simple?a=b&Access_Token=TOKEN#é", "made.up.value"),
        ] {
            assert_eq!(without_url_tokens(&url.replace("TOKEN", token)), url.replace("TOKEN", PLACEHOLDER));
        }
    }

    #[test]
    fn the_names_in_a_url_stay() {
        let text = "https://host/artifactory/api/pypi/MyCompanyPackages2024/simple\n\
                    https://host/org/123e4567-e89b-12d3-a456-426614174000/_packaging/feed/npm/registry/\n\
                    https://a1b2c3d4e5f6a7b8c9/api/v4/projects/12345678/packages/pypi/simple\n\
                    https://host/whl/rocm6-manylinux_2_28_x86_64/ https://host/t/${CONDA_TOKEN}/own\n\
                    cache=/data/aB3dE9fGh2JkLm5N/npm";
        assert_eq!(without_url_tokens(text), text);
    }
}
