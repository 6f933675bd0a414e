//! Where a run has found its credentials, which is stored so that a later runner does not go on as somebody else.

use std::collections::BTreeMap;

use reqsign_core::Context;
use serde::{Deserialize, Serialize};

/// A place that has credentials, and the host's variables that have led there. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    place: String,
    /// A variable that is itself a credential has no value here, and may be replaced by a newer one.
    variables: BTreeMap<String, Option<String>>,
}

impl Origin {
    /// `choices` are the variables that choose an identity by their value, and `secrets` those that do by being set.
    pub(crate) fn new(place: &str, context: &Context, choices: &[&str], secrets: &[&str]) -> Self {
        let mut variables = BTreeMap::new();
        for name in choices.iter().chain(secrets) {
            if let Some(value) = context.env_var(name) {
                variables.insert(name.to_string(), choices.contains(name).then_some(value));
            }
        }
        Self { place: place.into(), variables }
    }

    /// What to do so that the credentials come from where they did `at_first`. `None` if they do.
    pub fn way_back_to(&self, at_first: &Self) -> Option<String> {
        let mut steps = Vec::new();
        for (name, value) in &at_first.variables {
            match value {
                _ if self.variables.get(name) == Some(value) => {}
                Some(value) => steps.push(format!("export {name}={value}")),
                None => steps.push(format!("export {name}")),
            }
        }
        let added = self.variables.keys().filter(|name| !at_first.variables.contains_key(*name));
        steps.extend(added.map(|name| format!("unset {name}")));
        if steps.is_empty() && self.place != at_first.place {
            steps.push(format!("have them come from {} again, and not from {}", at_first.place, self.place));
        }
        (!steps.is_empty()).then(|| steps.join(" and "))
    }
}
