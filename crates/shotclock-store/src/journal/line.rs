//! An entry as a line of the journal.

use jiff::Timestamp;
use json_escape_simd::escape_into;
use shotclock_core::agent::{Call, CallResult};
use shotclock_core::journal::{Entry, Event};

use super::head::Tip;

/// Writes lines. It keeps the last time as text, since many entries share one.
#[derive(Debug, Default)]
pub(super) struct LineWriter {
    time: Option<Timestamp>,
    time_text: String,
}

impl LineWriter {
    /// Numbers `entry`, adds it to `lines`, and moves `tip` past it.
    pub fn write(&mut self, entry: &mut Entry, tip: &mut Tip, lines: &mut Vec<u8>) -> serde_json::Result<()> {
        if self.time.replace(entry.time) != Some(entry.time) {
            self.time_text = format!("{:.3}", entry.time);
        }
        let start = lines.len();
        tip.write_next_head(&self.time_text, lines);
        // The event's own opening brace becomes the comma that joins it on.
        let joint = lines.len();
        write_event(lines, &entry.event)?;
        lines[joint] = b',';
        lines.push(b'\n');
        tip.pass(&lines[start..]);
        entry.seq = tip.lines;
        Ok(())
    }
}

/// Writes the three events that make up most of a journal itself, since serde escapes a byte at a time.
fn write_event(line: &mut Vec<u8>, event: &Event) -> serde_json::Result<()> {
    let mut text_after = |before: &str, text: &str| {
        line.extend_from_slice(before.as_bytes());
        escape_into(text, line);
    };
    match event {
        Event::Text { text, parent: None } => text_after(r#"{"type":"text","text":"#, text),
        Event::ToolStarted(Call { id, tool, input, parent: None }) => {
            text_after(r#"{"type":"tool_started","id":"#, id);
            text_after(r#","tool":"#, tool);
            line.extend_from_slice(br#","input":"#);
            line.extend_from_slice(input.as_str().as_bytes());
        }
        Event::ToolEnded(CallResult { id, failed, output, digest: _ }) => {
            text_after(r#"{"type":"tool_ended","id":"#, id);
            let fields = if *failed { r#","failed":true,"output":"# } else { r#","failed":false,"output":"# };
            text_after(fields, output);
        }
        _ => return serde_json::to_writer(line, event),
    }
    line.push(b'}');
    Ok(())
}

#[cfg(test)]
mod tests {
    use shotclock_core::agent::Json;

    use super::*;

    #[test]
    fn text_calls_and_results_are_written_as_serde_would() {
        let all: String = ('\0'..='\u{ff}').chain("\u{2028}語😀".chars()).collect();
        for (start, _) in all.char_indices() {
            let id = all[..start].to_owned();
            let text = all[start..].to_owned();
            let call = Call { id: id.clone(), tool: text.clone(), input: Json::of(&[&text]), parent: None };
            let result = CallResult { id, failed: start % 2 == 0, output: text.clone(), digest: 1 };
            for event in
                [Event::Text { text, parent: None }, Event::ToolStarted(call), Event::ToolEnded(result)]
            {
                let mut line = Vec::new();
                write_event(&mut line, &event).unwrap();
                assert_eq!(line, serde_json::to_vec(&event).unwrap());
            }
        }
    }
}
