//! `${VARIABLE}` in the values of `[env]`.

/// The start of every variable that the runner sets.
pub const RUNNER_PREFIX: &str = "SHOTCLOCK_";

pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Replaces each `${NAME}` with its value. `$${` stands for a literal `${`.
pub fn expand(template: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err("write a variable as ${NAME}, or $${ for a literal ${".into());
        };
        expanded.push_str(
            &lookup(name).ok_or_else(|| format!("the variable {name} is not set; export it first"))?,
        );
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_braced_names_expand_and_only_once() {
        let lookup = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(expand("$A ${A} $${A}", lookup).unwrap(), "$A ${B} ${A}");
        assert!(expand("${B}", lookup).unwrap_err().contains("B is not set"));
        assert!(expand("${A", lookup).unwrap_err().contains("${NAME}"));
    }
}
