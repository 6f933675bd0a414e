//! Finding credentials in the settings of tools, such as `.npmrc` and `.git/config`.

/// The password, and the user's name if that is really a token.
pub(crate) fn in_url(text: &str) -> impl Iterator<Item = &str> {
    let mut login = url_login(text).unwrap_or_default().splitn(2, ':');
    let (user, password) = (login.next().unwrap_or_default(), login.next());
    let is_token = text.contains("http")
        && matches!(password, None | Some("" | "x-oauth-basic"))
        && user.len() >= 20
        && user.contains(|c: char| c.is_ascii_digit())
        // Azure puts the organisation's name there, and in the path.
        && text.matches(user).count() == 1;
    is_token.then_some(user).into_iter().chain(password)
}

fn url_login(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0)
}

/// The value of a line whose key says that it is a credential.
fn named_in(line: &str) -> Option<&str> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim().to_ascii_lowercase();
    let is_named = key == "key"
        || ["token", "_auth", "password", "secret", "extraheader"].iter().any(|word| key.contains(word));
    is_named.then(|| value.trim().trim_matches(['"', '\'']))
}

/// Each credential. Of a header such as `Authorization: Basic x`, that is the last word.
pub(crate) fn found_in(settings: &str) -> impl Iterator<Item = &str> {
    let in_line =
        |line| named_in(line).and_then(|value| value.rsplit(' ').next()).into_iter().chain(in_url(line));
    settings.lines().flat_map(in_line)
}

/// `None` if there is none to leave out.
pub(crate) fn left_out_of(settings: &str) -> Option<String> {
    found_in(settings).next()?;
    let without_login = |line: &str| match url_login(line).filter(|_| in_url(line).next().is_some()) {
        Some(login) => line.replacen(&format!("{login}@"), "", 1) + "\n",
        None => format!("{line}\n"),
    };
    Some(settings.lines().filter(|line| named_in(line).is_none()).map(without_login).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_credentials_are_left_out() {
        let settings = "url = https://bob:p@ss@host:1/@x\n//host/:_authToken=abc==\nextraheader = A: basic xyz\nfund=false\n";
        assert_eq!(found_in(settings).collect::<Vec<_>>(), ["p@ss", "abc==", "xyz"]);
        assert_eq!(left_out_of(settings).unwrap(), "url = https://host:1/@x\nfund=false\n");
        assert_eq!(
            left_out_of("url = https://made-up-token-0123456789@host").unwrap(),
            "url = https://host\n"
        );
        assert_eq!(left_out_of("url = ssh://git@host:22/@scope"), None);
    }
}
