//! Declares each option once, as a builder method, a flag and a Python parameter of the same name.

#[cfg(feature = "cli")]
pub(crate) mod units;

use std::fmt::Display;
use std::time::Duration;

use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer};

use crate::diagnostic::{Diagnostic, Result, error};

/// Declares a struct of options. clap makes a flag of each, with its doc comment as the help, serde
/// reads it from Python's parameters, and a builder method sets it.
///
/// `groups` are other such structs, whose flags and parameters join these. `inputs` are models and
/// tables, which each interface loads in its own way. `internal` fields get no method.
macro_rules! options {
    (
        $(#[doc = $doc:literal])* $(#[derive $derive:tt])? $(#[command $command:tt])?
        pub struct $name:ident {$(
            $(#[doc = $about:literal])* #[arg $arg:tt] $(#[serde $serde:tt])?
            $field:ident: $outer:ident $(<$inner:ident $(<$item:ident>)?>)?,
        )*}
        $(groups {$($(#[doc = $of_group:literal])* $group:ident: $group_type:ty,)+})?
        $(inputs {$($(#[doc = $of_input:literal])* $input:ident: $input_type:ty,)+})?
        $(internal {$($(#[doc = $of_own:literal])* $own:ident: $own_type:ty,)+})?
    ) => {
        $(#[doc = $doc])* $(#[derive $derive])?
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default)]
        #[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
        #[cfg_attr(feature = "cli", command(about = None, long_about = None) $(, command $command)?)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $about])* #[doc(hidden)] #[cfg_attr(feature = "cli", arg $arg)]
            $(#[serde $serde])?
            pub $field: $outer $(<$inner $(<$item>)?>)?,)*
            $($(#[doc(hidden)] #[cfg_attr(feature = "cli", command(flatten))] #[serde(flatten)]
            pub $group: $group_type,)+)?
            $($(#[doc(hidden)] #[cfg_attr(feature = "cli", arg(skip))] #[serde(skip)]
            pub $input: Option<std::sync::Arc<$input_type>>,)+)?
            $($(#[cfg_attr(feature = "cli", arg(skip))] #[serde(skip)]
            pub(crate) $own: $own_type,)+)?
        }

        impl $name {
            $($crate::options::setter! {
                $(#[doc = $about])* $field: $outer $(<$inner $(<$item>)? >)? => $field
            })*
            $($($crate::options::setter! {
                $(#[doc = $of_input])* $input: Option<$input_type> => $input
            })+)?
        }
    };
}

/// A builder method that sets one field. Text may be borrowed, and a list may be any iterator.
macro_rules! setter {
    ($(#[$doc:meta])* $name:ident: Option<Vec<String> > => $($field:ident).+) => {
        $crate::options::setter!(@ $(#[$doc])* $name(impl IntoIterator<Item = impl Into<String>>)
            $($field).+ = Some($name.into_iter().map(Into::into).collect()));
    };
    ($(#[$doc:meta])* $name:ident: Vec<String> => $($field:ident).+) => {
        $crate::options::setter!(@ $(#[$doc])* $name(impl IntoIterator<Item = impl Into<String>>)
            $($field).+ = $name.into_iter().map(Into::into).collect());
    };
    // Specs are given one at a time.
    ($(#[$doc:meta])* $name:ident: Vec<Spec> => $($field:ident).+) => {
        $(#[$doc])* #[must_use]
        pub fn $name(mut self, spec: impl Into<String>) -> Self {
            self.$($field).+.push(spec.into());
            self
        }
    };
    ($(#[$doc:meta])* $name:ident: Vec<$type:ty> => $($field:ident).+) => {
        $crate::options::setter!(@ $(#[$doc])* $name(impl IntoIterator<Item = $type>)
            $($field).+ = $name.into_iter().collect());
    };
    ($(#[$doc:meta])* $name:ident: Option<String> => $($field:ident).+) => {
        $crate::options::setter!(@ $(#[$doc])* $name(impl Into<String>) $($field).+ = Some($name.into()));
    };
    ($(#[$doc:meta])* $name:ident: Option<$type:ty> => $($field:ident).+) => {
        $crate::options::setter!(@ $(#[$doc])* $name($type) $($field).+ = Some($name.into()));
    };
    ($(#[$doc:meta])* $name:ident: $type:ty => $($field:ident).+) => {
        $crate::options::setter!(@ $(#[$doc])* $name($type) $($field).+ = $name);
    };
    (@ $(#[$doc:meta])* $name:ident($type:ty) $($field:ident).+ = $value:expr) => {
        $(#[$doc])* #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($field).+ = $value;
            self
        }
    };
}

/// Declares settings that a model keeps, twice over: as [`options!`] that may be left out, and
/// resolved, with the default after `=` or else as an `Option`. `derived` fields are no options.
/// `$methods!(field)` gives the builder methods to a struct that has the options in that field.
macro_rules! settings {
    (@type $type:ty) => { Option<$type> };
    (@type $type:ty = $default:expr) => { $type };
    (@default) => { None };
    (@default $default:expr) => { $default };
    (
        $(#[doc = $doc:literal])* #[command $command:tt]
        pub struct $name:ident from $options:ident with $methods:ident {$(
            $(#[doc = $about:literal])* #[arg $arg:tt] $field:ident: $type:ident $(= $default:expr)?,
        )+}
        $(derived {$($(#[$meta:meta])* $derived:ident: $derived_type:ty,)+})?
    ) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::Args), group(skip), command $command)]
        pub struct $options {
            $($(#[doc = $about])* #[cfg_attr(feature = "cli", arg $arg)] pub $field: Option<$type>,)+
        }

        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $about])* pub $field: $crate::options::settings!(@type $type $(= $default)?),)+
            $($($(#[$meta])* pub $derived: $derived_type,)+)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($field: $crate::options::settings!(@default $($default)?),)+
                    $($($derived: Default::default(),)+)?
                }
            }
        }

        impl $options {
            /// The `base`, with the settings that were given in place of its own.
            pub(crate) fn over(self, mut base: $name) -> $name {
                $(base.$field = self.$field.map_or(base.$field, Into::into);)+
                base
            }
        }

        impl From<$name> for $options {
            fn from(settings: $name) -> Self {
                Self { $($field: settings.$field.into(),)+ }
            }
        }

        macro_rules! $methods {
            ($group:ident) => {
                $($crate::options::setter! {
                    $(#[doc = $about])* $field: Option<$type> => $group.$field
                })+
            };
        }
        pub(crate) use $methods;
    };
}

/// Declares a public choice with the same spelling in flags, JSON and Python.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $text)] $variant,)+
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $text,)+ })
            }
        }
    };
}
pub(crate) use {choice, options, setter, settings};

/// A column, or a rule about one such as `age>25`.
pub(crate) type Spec = String;

/// Python gives a time as a number.
pub(crate) fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let seconds = f64::deserialize(input)?;
    let refusal = |_| D::Error::invalid_value(Unexpected::Float(seconds), &"a number of seconds");
    Duration::try_from_secs_f64(seconds).map(Some).map_err(refusal)
}

pub(crate) fn require(
    holds: bool,
    setting: Diagnostic,
    what: &str,
    got: impl Display,
) -> Result<()> {
    if holds { Ok(()) } else { Err(error!(Usage, setting " must be {what}, not {got}")) }
}

/// A value that was left out passes.
pub(crate) fn require_fraction(setting: Diagnostic, value: impl Into<Option<f64>>) -> Result<()> {
    let Some(value) = value.into() else { return Ok(()) };
    require(value > 0.0 && value < 1.0, setting, "between 0 and 1", value)
}
