//! The "did you mean" for an unknown key.

use super::key::{Shape, join};
use crate::text::head;

/// Comparing costs the product of two lengths, and a key can be as long as the file.
const MAX_COMPARED_BYTES: usize = 100;
/// What a key gains from being in the table where the unknown one was written.
const SAME_TABLE_BONUS: f64 = 0.2;

/// The real key or table that `path` was most likely meant to be.
pub(in crate::job) fn nearest(root: Shape, path: &str) -> String {
    let unknown = head(path, MAX_COMPARED_BYTES).to_lowercase();
    if matches!(unknown.as_str(), "timeout" | "limits.timeout") {
        return "limits.total".into();
    }
    let scored = candidates(root, path).into_iter().map(|known| (similarity(&unknown, &known), known));
    let best = scored.max_by(|(a, _), (b, _)| a.total_cmp(b));
    best.map(|(_, known)| known).unwrap_or_default()
}

/// Every fixed path, and those inside each array item or map entry that `path` leads through.
fn candidates(root: Shape, path: &str) -> Vec<String> {
    let mut keys = root.all_keys();
    let mut shape = root;
    let mut parent = String::new();
    for name in path.split('.') {
        let Some(child) = shape.child(name) else { break };
        parent = join(&parent, name);
        if !shape.is_table() {
            for (inner, key) in child.all_keys() {
                keys.push((join(&parent, &inner), key));
            }
        }
        shape = child;
    }
    // The last of equal candidates wins, and a table is a better guess than a key of another table.
    keys.sort_by_key(|(_, key)| key.shape.is_table());
    keys.into_iter().map(|(path, _)| path).collect()
}

fn similarity(unknown: &str, known: &str) -> f64 {
    let (unknown_table, unknown_name) = unknown.rsplit_once('.').unwrap_or(("", unknown));
    let (known_table, known_name) = known.rsplit_once('.').unwrap_or(("", known));
    let bonus = if unknown_table.eq_ignore_ascii_case(known_table) { SAME_TABLE_BONUS } else { 0.0 };
    strsim::normalized_damerau_levenshtein(unknown_name, known_name) + bonus
}
