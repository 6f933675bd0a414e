//! Finding credentials in the settings of tools, such as `.npmrc` and `.git/config`.

/// A key that holds one of these words names a credential.
const CREDENTIAL_WORDS: [&str; 5] = ["token", "_auth", "password", "secret", "extraheader"];

/// The credentials in the URLs of `text`.
pub fn in_url(text: &str) -> Vec<&str> {
    url_logins(text).flat_map(|login| in_login(login, text)).collect()
}

/// The password, and the user's name if that is really a token. `text` holds the URL.
fn in_login<'a>(login: &'a str, text: &str) -> Vec<&'a str> {
    let (user, password) = match login.split_once(':') {
        Some((user, password)) => (user, Some(password)),
        None => (login, None),
    };
    let user_is_a_token = text.contains("http")
        && matches!(password, None | Some("" | "x-oauth-basic"))
        && user.len() >= 20
        && user.contains(|c: char| c.is_ascii_digit())
        // Azure puts the organisation's name before the `@`, and again in the path.
        && text.matches(user).count() == 1;

    let mut credentials = Vec::new();
    if user_is_a_token {
        credentials.push(user);
    }
    credentials.extend(password);
    credentials
}

/// What stands before the `@` in the authority of each URL.
fn url_logins(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| Some(rest.split('/').next()?.rsplit_once('@')?.0))
}

/// The value of a line whose key says that it is a credential.
fn named_value(line: &str) -> Option<&str> {
    let inline_table = line.split_once('{').map_or("", |(_, table)| table);
    value_if_named(line).or_else(|| inline_table.split([',', '{', '}']).find_map(value_if_named))
}

fn value_if_named(line: &str) -> Option<&str> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim().to_ascii_lowercase();
    let is_named = key == "key" || CREDENTIAL_WORDS.iter().any(|word| key.contains(word));
    is_named.then(|| value.trim().trim_matches(['"', '\'']))
}

/// Each credential in a file of settings.
pub fn find(settings: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for line in settings.lines() {
        if let Some(value) = named_value(line) {
            // The credential in a header such as `Authorization: Basic x` is its last word.
            found.extend(value.rsplit(' ').next());
        }
        found.extend(in_url(line));
    }
    found
}

/// `settings` without its credentials. `None` if it has none.
pub fn strip(settings: &str) -> Option<String> {
    if find(settings).is_empty() {
        return None;
    }
    let mut stripped = String::new();
    for line in settings.lines().filter(|line| named_value(line).is_none()) {
        stripped += &without_logins(line);
        stripped.push('\n');
    }
    Some(stripped)
}

/// A tool's settings as a sandbox may have them, in whatever syntax they are. `None` if they may still hold a
/// credential, as one that stands on a line of its own.
pub fn strip_for_lending(settings: &str) -> Option<String> {
    let names_one = |text: &str| {
        let text = text.to_ascii_lowercase();
        CREDENTIAL_WORDS
            .iter()
            .chain(&["authident", "authorization", "bearer", "passphrase", "api_key", "apikey"])
            .any(|word| text.contains(word))
    };
    let mut kept = String::new();
    for line in strip(settings).as_deref().unwrap_or(settings).split_inclusive('\n') {
        let is_whole =
            |value: &str| value.trim().starts_with(|c: char| c.is_ascii_alphanumeric() || "\"'$".contains(c));
        match line.split_once(": ") {
            _ if line.trim_start().starts_with(['#', ';']) => {}
            Some((key, value)) if names_one(key) && is_whole(value) => {}
            _ if names_one(line) || has_bare_login(line) => return None,
            _ => kept += line,
        }
    }
    Some(kept)
}

fn has_bare_login(line: &str) -> bool {
    bare_logins(line).next().is_some()
}

/// The `user:password` of each `user:password@host` that has no scheme, as a proxy may be written.
fn bare_logins(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "=/,\"'<>".contains(c));
    let logins = words.filter_map(|word| Some(word.rsplit_once('@')?.0));
    logins.filter(|login| login.split_once(':').is_some_and(|(_, password)| !password.is_empty()))
}

/// `text` without the login of a proxy that has no scheme. Other text may hold the like, such as `npm:tool@3`.
pub fn without_proxy_logins(text: &str) -> String {
    let mut stripped = text.to_owned();
    if text.to_ascii_lowercase().contains("proxy") {
        for login in bare_logins(text) {
            stripped = stripped.replace(&format!("{login}@"), "");
        }
    }
    stripped
}

/// `text` without the credentials in its URLs.
pub fn without_logins(text: &str) -> String {
    let mut stripped = String::new();
    for word in text.split_inclusive(char::is_whitespace) {
        let mut word_without = word.to_owned();
        for login in url_logins(word).filter(|login| !in_login(login, word).is_empty()) {
            word_without = word_without.replacen(&format!("://{login}@"), "://", 1);
        }
        stripped += &word_without;
    }
    stripped
}

/// Whether the last part of a key of git's, in lower case, says that its value is a credential.
pub(crate) fn is_named_as_one(name: &str) -> bool {
    let has_word = CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
    has_word || ["key", "pass", "cookiefile"].iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_credentials_are_left_out() {
        let settings = "url = https://bob:p@ss@host:1/@x\n//host/:_authToken=abc==\nextraheader = A: basic xyz\nfund=false\n";
        assert_eq!(find(settings), ["p@ss", "abc==", "xyz"]);
        assert_eq!(strip(settings).unwrap(), "url = https://host:1/@x\nfund=false\n");
        assert_eq!(strip("url = https://made-up-token-0123456789@host").unwrap(), "url = https://host\n");
        assert_eq!(strip("url = ssh://git@host:22/@scope"), None);
    }

    #[test]
    fn settings_are_lent_only_once_no_credential_can_be_left() {
        let yaml = "# token: old\nnpmAuthToken: abc\nnodeLinker: pnp\n";
        assert_eq!(strip_for_lending(yaml).unwrap(), "nodeLinker: pnp\n");
        assert_eq!(strip_for_lending("npmAuthToken: |\n  abc\n"), None);
        assert_eq!(strip_for_lending("<password>\nabc\n</password>"), None);
        assert_eq!(strip_for_lending("proxy = bob:abc@host:8080"), None);
        assert_eq!(strip("corp = { index = 'x', token = 'abc' }").unwrap(), "");
        let list = "GOPROXY=https://one,https://bob:abc@two/go,https://eve:def@three\n";
        assert_eq!(strip_for_lending(list).unwrap(), "GOPROXY=https://one,https://two/go,https://three\n");
    }
}
