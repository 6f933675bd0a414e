//! `${VARIABLE}` in the values of `[env]`.

/// The start of every variable that the runner sets.
pub const RUNNER_PREFIX: &str = "SHOTCLOCK_";

/// Why a value could not be expanded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("write a variable as ${{NAME}}, or $${{ for a literal ${{")]
    Malformed,
    #[error("the variable {name} is not set; export it first")]
    Unset { name: String },
}

/// Whether a shell takes `name` for a variable's.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Replaces each `${NAME}` with its value. `$${` stands for a literal `${`.
pub fn substitute(
    template: &str,
    mut lookup: impl FnMut(&str) -> Option<String>,
) -> Result<String, TemplateError> {
    let mut expanded = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or(TemplateError::Malformed)?;
        if !is_name(name) {
            return Err(TemplateError::Malformed);
        }
        let value = lookup(name).ok_or_else(|| TemplateError::Unset { name: name.into() })?;
        expanded.push_str(&value);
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
        assert_eq!(substitute("$A ${A} $${A}", lookup).unwrap(), "$A ${B} ${A}");
        assert!(substitute("${B}", lookup).unwrap_err().to_string().contains("B is not set"));
        assert!(substitute("${A", lookup).unwrap_err().to_string().contains("${NAME}"));
    }
}
