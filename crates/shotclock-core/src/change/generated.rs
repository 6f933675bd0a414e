//! Files that a program writes, and that a reader of a change mostly skips.

use std::path::Path;
use std::sync::LazyLock;

use globset::GlobSet;

use super::globs::in_any_folder;

#[rustfmt::skip]
const GENERATED: &[&str] = &[
    "*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml", "*.lock.json", "npm-shrinkwrap.json", "go.sum", "Package.resolved",
    "*.min.js", "*.min.css", "*.js.map", "*.css.map", "*.snap", "*.pb.go", "*_pb2.py", "*.generated.*", "*.designer.cs",
    "dist/**", "vendor/**", "node_modules/**", "__generated__/**",
];

pub fn is_generated(path: &Path) -> bool {
    static FILES: LazyLock<GlobSet> = LazyLock::new(|| in_any_folder(GENERATED));
    FILES.is_match(path)
}
