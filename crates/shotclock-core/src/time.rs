//! Durations as people write and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Keeps every sum of a job's durations far from overflow.
const MAX_DURATION: Duration = Duration::from_hours(3650 * 24);

/// A length of time, written `500ms`, `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
pub struct Period(#[schemars(with = "String")] pub Duration);

/// A [`Period`], or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
pub struct Allowance(#[schemars(with = "String")] pub Option<Duration>);

impl Period {
    pub const fn minutes(minutes: u64) -> Self {
        Self(Duration::from_mins(minutes))
    }
}

impl Allowance {
    pub const OFF: Self = Self(None);
    pub const ZERO: Self = Self(Some(Duration::ZERO));

    pub const fn minutes(minutes: u64) -> Self {
        Self(Some(Duration::from_mins(minutes)))
    }
}

/// Why text is not a [`Period`] or an [`Allowance`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseDurationError {
    #[error("this cannot be off; give a duration such as \"45m\"")]
    CannotBeOff,
    #[error("a bare number is ambiguous; write \"{0}s\" or \"{0}m\"")]
    NoUnit(String),
    #[error("{0:?} is too long; the most is \"3650d\"")]
    TooLong(String),
    #[error("{0:?} is not a duration; write one like \"500ms\", \"90s\", \"1h30m\" or \"2d\"")]
    Malformed(String),
}

impl FromStr for Period {
    type Err = ParseDurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse()? {
            Allowance(Some(duration)) => Ok(Self(duration)),
            Allowance(None) => Err(ParseDurationError::CannotBeOff),
        }
    }
}

impl FromStr for Allowance {
    type Err = ParseDurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        if text == "off" {
            return Ok(Self::OFF);
        }
        if text.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(ParseDurationError::NoUnit(text));
        }
        let Some(duration) = parse_duration(&text) else {
            return Err(ParseDurationError::Malformed(text));
        };
        if duration > MAX_DURATION {
            return Err(ParseDurationError::TooLong(text));
        }
        Ok(Self(Some(duration)))
    }
}

fn parse_duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Duration::try_from(signed).ok()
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
struct DurationVisitor;

impl de::Visitor<'_> for DurationVisitor {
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
                deserializer.deserialize_any(DurationVisitor)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

serde_as_written!(Period, Allowance);

/// A setting, to the millisecond: `20m`, `1s 500ms`.
pub fn exact(duration: Duration) -> String {
    let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
    format!("{:#}", SignedDuration::from_millis(millis))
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
    let hours = duration.as_secs() / 3600;
    let minutes = duration.as_secs() / 60 % 60;
    let seconds = duration.as_secs() % 60;
    if hours > 0 { format!("{hours}:{minutes:02}:{seconds:02}") } else { format!("{minutes}:{seconds:02}") }
}

/// `5m ago`, in the largest unit that fits.
pub fn ago(then: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(then).as_secs().max(0);
    for (unit_seconds, unit) in [(86_400, "d"), (3600, "h"), (60, "m")] {
        if seconds >= unit_seconds {
            return format!("{}{unit} ago", seconds / unit_seconds);
        }
    }
    format!("{seconds}s ago")
}

/// The least of `sorted` that `percent` of them do not exceed.
pub fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or_default()
}

/// `time` to the millisecond, so that the live record is the one that a replay gives.
pub fn as_journaled(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}

/// Zero for a number that no duration can be, such as a negative one.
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
            assert!(text.parse::<Period>().unwrap_err().to_string().contains(why), "{text}");
        }
    }

    #[test]
    fn measurements_drop_their_milliseconds() {
        assert_eq!(rough(Duration::from_millis(1_201_400)), "20m 1s");
        assert_eq!(rough(Duration::from_millis(340)), "340ms");
    }
}
