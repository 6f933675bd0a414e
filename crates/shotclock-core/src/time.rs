//! Durations as people write and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Keeps every sum of a job's durations far from overflow.
const LONGEST: Duration = Duration::from_hours(3650 * 24);

/// A length of time, written `500ms`, `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
pub struct Period(#[schemars(with = "String")] pub Duration);

/// A [`Period`], or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
pub struct Allowance(#[schemars(with = "String")] pub Option<Duration>);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<Allowance>()?
            .0
            .map(Self)
            .ok_or_else(|| "this cannot be off; give a duration such as \"45m\"".into())
    }
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if text == "off" {
            return Ok(Self(None));
        }
        if text.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(format!("a bare number is ambiguous; write \"{text}s\" or \"{text}m\""));
        }
        let signed =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        match signed.map(Duration::try_from) {
            Ok(Ok(duration)) if duration <= LONGEST => Ok(Self(Some(duration))),
            Ok(Ok(_)) => Err(format!("{text:?} is too long; the most is \"3650d\"")),
            _ => Err(format!(
                "{text:?} is not a duration; write one like \"500ms\", \"90s\", \"1h30m\" or \"2d\""
            )),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&exact(self.0).replace(' ', ""))
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(duration) => Period(duration).fmt(f),
            None => f.write_str("off"),
        }
    }
}

/// Hands numbers to the parser as well, so that `total = 90` is told why it is refused.
struct Written;

impl de::Visitor<'_> for Written {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration such as \"90s\", or \"off\"")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! serde_as_written {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Written)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

serde_as_written!(Period, Allowance);

/// A setting, to the millisecond: `20m`, `1s 500ms`.
pub fn exact(duration: Duration) -> String {
    format!("{:#}", SignedDuration::from_millis(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
}

/// A measurement, without the digits that nobody reads: `20m 1s`, `340ms`.
pub fn rough(duration: Duration) -> String {
    match duration.as_secs() {
        0 => exact(duration),
        seconds => exact(Duration::from_secs(seconds)),
    }
}

/// `340ms`, `2.4s`, `3m 5s`.
pub fn brief(duration: Duration) -> String {
    if (1..10).contains(&duration.as_secs()) {
        format!("{:.1}s", duration.as_secs_f64())
    } else {
        rough(duration)
    }
}

/// `4:05`, `1:04:05`.
pub fn clock(duration: Duration) -> String {
    let (hours, minutes, seconds) =
        (duration.as_secs() / 3600, duration.as_secs() / 60 % 60, duration.as_secs() % 60);
    if hours > 0 { format!("{hours}:{minutes:02}:{seconds:02}") } else { format!("{minutes}:{seconds:02}") }
}

pub fn ago(then: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(then).as_secs().max(0);
    let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m")]
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1, "s"));
    format!("{}{unit} ago", seconds / size)
}

/// The least of `sorted` that `percent` of them do not exceed.
pub fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

/// To the millisecond, so that the live record is the one that a replay gives.
pub fn as_journaled(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}

pub fn from_seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, millis) in [
            ("500ms", 500),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("2d", 172_800_000),
            (" 5M ", 300_000),
            ("1.5h", 5_400_000),
        ] {
            let period: Period = text.parse().unwrap();
            assert_eq!(period.0, Duration::from_millis(millis), "{text}");
            assert_eq!(period.to_string().parse(), Ok(period));
        }
        assert_eq!("Off".parse(), Ok(Allowance(None)));
    }

    #[test]
    fn a_bad_duration_is_told_why() {
        for (text, why) in [
            ("90", "ambiguous"),
            ("-5m", "not a duration"),
            ("soon", "not a duration"),
            ("9999d", "too long"),
            ("off", "cannot be off"),
        ] {
            assert!(text.parse::<Period>().unwrap_err().contains(why), "{text}");
        }
    }

    #[test]
    fn measurements_drop_their_milliseconds() {
        assert_eq!(rough(Duration::from_millis(1_201_400)), "20m 1s");
        assert_eq!(rough(Duration::from_millis(340)), "340ms");
    }
}
