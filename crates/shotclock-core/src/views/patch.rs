//! Reading the patches that git writes.

/// What a line of a patch is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line {
    FileStart,
    Header,
    HunkStart,
    Added,
    Removed,
    Context,
}

impl Line {
    /// What `line` is, if it follows a line of this kind.
    pub fn after(self, line: &[u8]) -> Self {
        let is_in_a_hunk = !matches!(self, Self::FileStart | Self::Header);
        match line.first() {
            _ if line.starts_with(b"diff --git ") => Self::FileStart,
            _ if line.starts_with(b"@@ ") => Self::HunkStart,
            _ if !is_in_a_hunk => Self::Header,
            Some(b'+') => Self::Added,
            Some(b'-') => Self::Removed,
            _ => Self::Context,
        }
    }
}

/// The new path in `diff --git a/OLD b/NEW`.
pub fn path_in(header: &str) -> String {
    let names = header.trim_start_matches("diff --git ").trim_end_matches('\n');
    if let Some(space) = names.rfind(" \"b/") {
        return unquoted(&names[space + 1..]).replacen("b/", "", 1);
    }
    // A name may itself hold ` b/`. Unless the file was renamed, the second name starts in the middle.
    let second = names.get(names.len() / 2..).and_then(|half| half.strip_prefix(" b/"));
    second.or(names.rsplit_once(" b/").map(|(_, name)| name)).unwrap_or(names).into()
}

/// A path as it is, from the way that git writes it.
pub fn unquoted(path: &str) -> String {
    gix_quote::ansi_c::undo(path.into()).map_or_else(|_| path.into(), |(path, _)| path.to_string())
}

/// The numbers of the first old line and the first new one, from `@@ -3,4 +5,6 @@`.
pub fn first_lines_in(hunk_start: &str) -> Option<(u64, u64)> {
    let mut ranges = hunk_start.split(' ').skip(1);
    let mut first = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    Some((first()?, first()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_it_is() {
        assert_eq!(path_in(r#"diff --git "a/caf\303\251 \"b/x" "b/caf\303\251 \"b/x""#), "café \"b/x");
        assert_eq!(path_in("diff --git a/x b/y b/x b/y\n"), "x b/y");
    }
}
