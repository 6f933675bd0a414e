//! Writing a job that fits a project.
