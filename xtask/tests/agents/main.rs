//! Whole runs of the real agents against a scripted model. `cargo xtask test-agents` runs them.
