//! One key, and the shape of its value.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytesize::ByteSize;

use crate::job::kind::{Ability, Kind};
use crate::time::{Allowance, Period};

/// A key of one table. The `const` methods are the items that `#[key(…)]` takes.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// The default in words, where it is not one fixed value.
    pub default_text: Option<&'static str>,
    pub must_be_above_zero: bool,
    pub follows_total: bool,
    support: Support,
}

/// Which kinds of agent can honour a key.
#[derive(Clone, Copy, Debug)]
enum Support {
    All,
    With(Ability),
    Matching(fn(Kind) -> bool),
}

impl Key {
    pub const fn new<T: Setting>(name: &'static str) -> Self {
        Self {
            name,
            shape: T::SHAPE,
            default_text: None,
            must_be_above_zero: false,
            follows_total: false,
            support: Support::All,
        }
    }

    /// The key's name, for a field that has `#[serde(rename)]`.
    pub const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Only an agent with `ability` can honour the key.
    pub const fn needs(self, ability: Ability) -> Self {
        Self { support: Support::With(ability), ..self }
    }

    /// Only these kinds of agent can honour the key.
    pub const fn only_for(self, kinds: fn(Kind) -> bool) -> Self {
        Self { support: Support::Matching(kinds), ..self }
    }

    /// Zero is refused. `"off"` is not zero.
    pub const fn above_zero(self) -> Self {
        Self { must_be_above_zero: true, ..self }
    }

    /// The default depends on `limits.total`, so it is worked out again when a run is extended.
    pub const fn derived_from_total(self) -> Self {
        Self { follows_total: true, ..self }
    }

    /// Describes a default that is worked out after the job is read.
    pub const fn defaults_to(self, text: &'static str) -> Self {
        Self { default_text: Some(text), ..self }
    }

    pub fn is_honoured_by(&self, kind: Kind) -> bool {
        match self.support {
            Support::All => true,
            Support::With(ability) => kind.can(ability),
            Support::Matching(kinds) => kinds(kind),
        }
    }
}

/// How a value is written.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A string that is taken as it stands.
    Text,
    /// One of a few words, in any letter case.
    Word,
    Duration,
    Size,
    Number,
    /// Any other TOML value. Only its `Deserialize` knows what is inside.
    Opaque,
    Array(&'static Shape),
    /// A table whose names the user chooses.
    Map(&'static Shape),
    Table(&'static [Key]),
}

impl Shape {
    /// The shape of what is under `name`: a key, an index or a name of the user's.
    pub fn child(self, name: &str) -> Option<Self> {
        match self {
            Self::Table(_) => Some(self.key(name)?.shape),
            Self::Array(item) if name.parse::<usize>().is_ok() => Some(*item),
            Self::Map(value) => Some(*value),
            Self::Opaque => Some(Self::Opaque),
            _ => None,
        }
    }

    /// The shape of what is at `path`.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, Self::child)
    }

    /// The key at `path`.
    pub fn key(self, path: &str) -> Option<&'static Key> {
        if let Some((parent, name)) = path.rsplit_once('.') {
            return self.at(parent)?.key(name);
        }
        self.keys().iter().find(|key| key.name == path)
    }

    /// A table's own keys, in the order of its fields.
    pub const fn keys(self) -> &'static [Key] {
        match self {
            Self::Table(keys) => keys,
            _ => &[],
        }
    }

    /// Every key with a fixed path, each table before its keys. Arrays and maps are not entered.
    pub fn all_keys(self) -> Vec<(String, &'static Key)> {
        let mut all = Vec::new();
        for key in self.keys() {
            all.push((key.name.to_owned(), key));
            for (path, inner) in key.shape.all_keys() {
                all.push((join(key.name, &path), inner));
            }
        }
        all
    }

    pub fn is_table(self) -> bool {
        matches!(self, Self::Table(_))
    }

    /// Whether the value is a string, which needs no quotes outside a file.
    pub(in crate::job) fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Word | Self::Duration | Self::Size)
    }
}

/// The path of `name` inside `parent`, which is empty at the top.
pub(super) fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

/// A type that a key can have.
pub trait Setting {
    const SHAPE: Shape;
}

macro_rules! shapes {
    ($($shape:ident: $($type:ty),+;)+) => {$($(
        impl Setting for $type {
            const SHAPE: Shape = Shape::$shape;
        }
    )+)+};
}

shapes! {
    Text: String, PathBuf;
    Word: Kind;
    Duration: Period, Allowance;
    Size: ByteSize;
    Number: u16, u32, u64, f64;
    Opaque: bool;
}

impl<T: Setting> Setting for Option<T> {
    const SHAPE: Shape = T::SHAPE;
}

impl<T: Setting> Setting for Vec<T> {
    const SHAPE: Shape = Shape::Array(&T::SHAPE);
}

impl<T: Setting> Setting for BTreeMap<String, T> {
    const SHAPE: Shape = Shape::Map(&T::SHAPE);
}
