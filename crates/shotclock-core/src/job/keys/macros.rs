//! The macro that declares a table of a job.

/// Declares a struct that is read from a table, and describes its keys.
///
/// ```text
/// section! {
///     /// The clocks.
///     pub struct Limits {
///         /// The time for one tool call.
///         #[key(needs(Ability::Tools), above_zero)]
///         pub tool: Allowance = Allowance::minutes(30),
///     }
/// }
/// ```
///
/// A field has its doc comment, then any `#[serde]` and `#[schemars]`, then `#[key]`, whose items are
/// methods of [`Key`](super::Key). If the table has no required key, every field gives its default and the
/// struct implements `Default`. Otherwise none does, and `Option` or `#[serde(default)]` makes a key optional.
macro_rules! section {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[doc = $doc:literal])+
            $(#[serde($($serde:tt)*)])?
            $(#[schemars($($schemars:tt)*)])?
            $(#[key($($rule:ident $(($argument:expr))?),+)])?
            pub $field:ident: $type:ty,
        )+}
    ) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$attribute])*
        #[serde(deny_unknown_fields)]
        $visibility struct $name {$(
            $(#[doc = $doc])+
            $(#[serde($($serde)*)])?
            $(#[schemars($($schemars)*)])?
            pub $field: $type,
        )+}

        impl $crate::job::keys::Setting for $name {
            const SHAPE: $crate::job::keys::Shape = $crate::job::keys::Shape::Table(&[$(
                $crate::job::keys::Key::new::<$type>(stringify!($field)) $($(.$rule($($argument)?))+)?
            ),+]);
        }
    };

    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$($field_attribute:tt)*])+
            pub $field:ident: $type:ty = $default:expr,
        )+}
    ) => {
        $crate::job::keys::section! {
            $(#[$attribute])*
            #[serde(default)]
            $visibility struct $name {$(
                $(#[$($field_attribute)*])+
                pub $field: $type,
            )+}
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default),+ }
            }
        }
    };
}

pub(crate) use section;
