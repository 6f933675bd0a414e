//! The addresses at which people and pods reach the server.

use hyper::Uri;

/// A URL that has more than a scheme and a host, or less.
#[derive(Debug, thiserror::Error)]
#[error("give a scheme and a host with no path, such as https://shotclock.example.com")]
pub struct NotAnOrigin;

/// Returns `url` without its trailing slash.
pub(crate) fn parse(url: &str) -> Result<String, NotAnOrigin> {
    let uri: Uri = url.parse().map_err(|_| NotAnOrigin)?;
    let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
    if !is_http || uri.path() != "/" || uri.query().is_some() {
        return Err(NotAnOrigin);
    }
    Ok(url.trim_end_matches('/').into())
}
