//! The server's log: one line on stderr for each event, after the time.

use std::fmt;

use jiff::Timestamp;
use shotclock_core::text::one_line;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

const MAX_LINE_BYTES: usize = 2000;

/// Does nothing if the program has set a subscriber of its own.
pub(crate) fn init() {
    let level = shotclock_client::setting("SHOTCLOCK_LOG").and_then(|level| level.parse().ok());
    let subscriber = tracing_subscriber::fmt()
        // Reporting a failed write would panic when stderr has been closed.
        .log_internal_errors(false)
        .with_max_level(level.unwrap_or(LevelFilter::INFO))
        .with_writer(std::io::stderr)
        .event_format(OneLine)
        .finish();
    _ = tracing::subscriber::set_global_default(subscriber);
}

/// Messages quote runs and clusters, so each is made one printable line of bounded length.
struct OneLine;

impl<S, N> FormatEvent<S, N> for OneLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        writeln!(writer, "{:.0} {}", Timestamp::now(), one_line(&message, MAX_LINE_BYTES))
    }
}
