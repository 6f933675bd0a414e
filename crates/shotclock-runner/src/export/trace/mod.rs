//! OpenTelemetry traces, built from the journal and sent over OTLP/HTTP.

mod attributes;
mod conventions;
mod exporter;
mod parent;
mod settings;

pub(super) use self::exporter::start;
pub(crate) use self::parent::trace_parent;
