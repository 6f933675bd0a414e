//! Reading one line of the journal.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::event::Event;
use crate::agent::Json;

/// The fields that every line begins with, and that are no part of its event.
const HEAD_FIELDS: [&str; 3] = ["seq", "prev", "time"];

/// One line of the journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub seq: u64,
    pub time: Timestamp,
    pub event: Event,
}

impl Entry {
    /// Fails only for a line that no release would write. An event that this release cannot decode is
    /// [`Event::Unknown`].
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        let fields = Fields::parse(line)?;
        let _: String = fields.get("type")?;
        Ok(Self { seq: fields.get("seq")?, time: fields.get("time")?, event: fields.into_event() })
    }

    /// Whether this entry holds all that `line`, from which it was parsed, has to say.
    pub fn is_all_of(&self, line: &[u8]) -> bool {
        match &self.event {
            Event::Unknown => false,
            // These make up most of a long journal, and no state depends on their details.
            Event::Text { .. } | Event::Reasoning { .. } | Event::ToolStarted(_) | Event::ToolEnded(_) => {
                true
            }
            event => !event.has_unknown_word() && !has_unknown_field(line, event),
        }
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let line = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(line.get().as_bytes()).map_err(D::Error::custom)
    }
}

fn has_unknown_field(line: &[u8], event: &Event) -> bool {
    let known = serde_json::to_vec(event).unwrap_or_default();
    let (Ok(written), Ok(known)) = (Fields::parse(line), Fields::parse(&known)) else { return true };
    written.0.iter().any(|(name, value)| {
        !HEAD_FIELDS.contains(name) && !known.0.contains_key(name) && value.get() != "null"
    })
}

/// The fields of a line, each still as text.
struct Fields<'a>(BTreeMap<&'a str, &'a RawValue>);

impl<'a> Fields<'a> {
    fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(line).map(Self)
    }

    fn get<T: DeserializeOwned>(&self, name: &'static str) -> serde_json::Result<T> {
        let value = self.0.get(name).ok_or_else(|| serde_json::Error::missing_field(name))?;
        serde_json::from_str(value.get())
    }

    fn into_event(mut self) -> Event {
        // A call's input is any JSON that an agent sent. serde would refuse one that is nested 128 deep, or
        // that holds `1e999` or a lone surrogate, so the input goes around it as text.
        let input = self.0.get_mut("input").map(|input| std::mem::replace(input, RawValue::NULL));
        let fields = self.0.into_iter().filter(|(name, _)| !HEAD_FIELDS.contains(name));
        let mut event = Event::deserialize(MapDeserializer::new(fields)).unwrap_or(Event::Unknown);
        if let (Some(place), Some(input)) = (event.input_mut(), input) {
            *place = Json::from(input);
        }
        event
    }
}
