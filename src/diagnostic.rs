//! Errors, warnings and notices as data. They name settings, which are spelled only when a message
//! becomes text: as a flag in the program, a parameter in Python, and a method in Rust.

use std::fmt::{self, Display};
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use serde::{Serialize, Serializer};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is out of range, or two settings contradict each other.
    Usage,
    /// A table or a triplet file cannot be used as it stands.
    Data,
    /// The job is larger than one of the stated limits.
    Limit,
    /// A model file is damaged, or comes from a newer version.
    ModelFile,
    /// There is no GPU, or it failed.
    Device,
    /// The stop flag was set before there was a model to return.
    Interrupted,
    /// The operating system refused a read or a write.
    Io(std::io::ErrorKind),
    /// The fit found no model within its maximum gap or minimum ratio, or a figure of an audit misses
    /// a [`Requirement`](crate::Requirement).
    Missed,
}

/// A setting that a message names, usually as the way to mend its fault.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The builder method or the argument, such as `max_iter`.
    pub name: &'static str,
    /// The value that it has, or should be given.
    pub value: Option<String>,
}

/// `None` says that the interface lacks the setting, and advice that needs it is then left out.
type Spelling = fn(&Setting) -> Option<String>;

static SPELLING: OnceLock<Spelling> = OnceLock::new();

impl Setting {
    /// Has every message of this process name its settings as the program or Python does.
    pub fn spell_with(spelling: Spelling) {
        SPELLING.get_or_init(|| spelling);
    }

    fn spelled(&self) -> Option<String> {
        SPELLING.get().map_or_else(|| Some(self.as_method()), |spell| spell(self))
    }

    fn as_method(&self) -> String {
        // These belong to another builder than the one whose call fails.
        let name = match self.name {
            "triplet_columns" | "answer_columns" => "TripletOptions::columns",
            "id" => "TripletOptions::id",
            "triplet_format" => "TripletOptions::format",
            "answer_weight" => "TripletOptions::weight",
            "neighbours" => "count",
            // An audit's `id`, which is not the triplets'.
            "person_id" => "id",
            name => name,
        };
        match &self.value {
            Some(value) => format!("`{name}({value})`"),
            None => format!("`{name}`"),
        }
    }
}

/// A message of facts and settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Diagnostic(Vec<Phrase>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phrase {
    Fact(String),
    Setting(Setting),
    /// Left out by an interface that lacks one of its settings.
    Optional(Diagnostic),
}

/// Builds a [`Diagnostic`] from a row of pieces:
///
/// | Piece | Is |
/// |---|---|
/// | `"text {name}"` | A format string |
/// | `(expression)` | Anything that has `Display` |
/// | `[max_iter]`, `[scale = "robust"]` | A setting, and a value for it |
/// | `advice` | A variable that holds another diagnostic |
/// | `{ pieces }` | A clause that only makes sense where its settings exist |
macro_rules! message {
    (@ $text:literal) => { $crate::diagnostic::Diagnostic::from(format!($text)) };
    (@ ($fact:expr)) => { $crate::diagnostic::Diagnostic::from($fact.to_string()) };
    (@ [$name:ident]) => { $crate::diagnostic::Diagnostic::setting(stringify!($name), None) };
    (@ [$name:ident = $value:expr]) => {
        $crate::diagnostic::Diagnostic::setting(stringify!($name), Some($value.to_string()))
    };
    (@ {$($piece:tt)+}) => { $crate::diagnostic::message!($($piece)+).optional() };
    (@ $other:ident) => { $crate::diagnostic::Diagnostic::from($other) };
    ($($piece:tt)+) => {
        $crate::diagnostic::Diagnostic::default()$(.then($crate::diagnostic::message!(@ $piece)))+
    };
}

/// An [`Error`] of some kind, with the pieces of a [`message!`].
macro_rules! error {
    ($kind:ident, $($piece:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, $crate::diagnostic::message!($($piece)+))
    };
}

/// Returns an [`error!`].
macro_rules! bail {
    ($($arguments:tt)+) => { return Err($crate::diagnostic::error!($($arguments)+)) };
}
pub(crate) use {bail, error, message};

impl Diagnostic {
    pub fn setting(name: &'static str, value: Option<String>) -> Self {
        Self(vec![Phrase::Setting(Setting { name, value })])
    }

    pub fn optional(self) -> Self {
        Self(vec![Phrase::Optional(self)])
    }

    pub fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// The text, less any advice that needs one of the `lacking` settings.
    fn text(&self, lacking: &[&str]) -> String {
        let is_lacking = |phrase: &Phrase| matches!(phrase, Phrase::Setting(s) if lacking.contains(&s.name) || s.spelled().is_none());
        let text = |phrase: &Phrase| match phrase {
            Phrase::Fact(text) => text.clone(),
            Phrase::Setting(setting) => setting.spelled().unwrap_or_else(|| setting.as_method()),
            Phrase::Optional(clause) if clause.0.iter().any(is_lacking) => String::new(),
            Phrase::Optional(clause) => clause.text(lacking),
        };
        self.0.iter().map(text).collect()
    }
}

impl From<String> for Diagnostic {
    fn from(text: String) -> Self {
        Self(vec![Phrase::Fact(text)])
    }
}

impl From<&str> for Diagnostic {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&[]))
    }
}

/// An error whose message names the cause and, where there is one, the setting that mends it.
#[derive(Clone, thiserror::Error)]
#[error("{diagnostic}")]
pub struct Error {
    kind: ErrorKind,
    diagnostic: Diagnostic,
    earlier: Box<Notices>,
}

/// A `main` that returns an error prints this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind)
    }
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The notices and warnings of a fit that missed its limits, which often say why it did.
    pub fn earlier(&self) -> &Notices {
        &self.earlier
    }

    /// Its message, less any advice that needs one of these settings.
    #[doc(hidden)]
    pub fn without_advice_on(&self, settings: &[&str]) -> String {
        self.diagnostic.text(settings)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Diagnostic>) -> Self {
        Self { kind, diagnostic: message.into(), earlier: Box::default() }
    }

    pub(crate) fn after(self, earlier: Notices) -> Self {
        Self { earlier: earlier.into(), ..self }
    }

    /// `action` completes "cannot …", as in "read data.csv".
    pub(crate) fn io(action: impl Display, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io(cause.kind()), format!("cannot {action}: {cause}"))
    }

    /// Puts the place of the error, such as a file's name or a setting, before its message.
    pub(crate) fn within(self, place: impl Into<Diagnostic>) -> Self {
        Self { diagnostic: place.into().then(": ".into()).then(self.diagnostic), ..self }
    }
}

/// The notices and warnings of a result, in the order they first arose, without duplicates. It
/// serialises as the two lists `warnings` and `notices`.
///
/// Counts of the same thing add up, so a file that is read in blocks gives one message with the
/// total, in constant memory.
#[derive(Clone, Debug, Default)]
pub struct Notices {
    entries: Vec<Entry>,
    by_topic: HashMap<String, usize>,
    pending: Vec<(Arc<dyn Judge>, Counts)>,
}

type Counts = Vec<Vec<f64>>;

/// Makes warnings of counts that add up over a file's blocks, since no one block need be typical.
pub(crate) trait Judge: fmt::Debug + Send + Sync + RefUnwindSafe {
    /// `is_complete` says that the counts are of all the rows, and not of a part that may be sorted.
    fn warnings(&self, counts: &[Vec<f64>], is_complete: bool) -> Vec<Diagnostic>;
}

#[derive(Clone, Debug)]
struct Entry {
    topic: String,
    message: Diagnostic,
    is_warning: bool,
    /// The count that goes before the message, and the message for a count of 1.
    counted: Option<(usize, String)>,
}

/// A notice as it goes to another process: its topic, its words, and any count with the words for 1.
pub(crate) type Note = (String, String, Option<(usize, String)>);

impl Serialize for Notices {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map([("warnings", self.warnings()), ("notices", self.messages())])
    }
}

impl Notices {
    /// What was unusual about the input, and how it was read.
    pub fn messages(&self) -> Vec<String> {
        let text = |Entry { message, counted, .. }: &Entry| match counted {
            None => message.to_string(),
            Some((1, one)) => format!("1 {one}"),
            Some((count, _)) => format!("{count} {message}"),
        };
        self.entries.iter().filter(|entry| !entry.is_warning).map(text).collect()
    }

    /// Reasons not to trust the result.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings_of(true)
    }

    /// The same, if the rows need not be a complete table. A part may be one of a sorted table, so
    /// only values that no training row came near count as drift there.
    #[doc(hidden)]
    pub fn warnings_of(&self, is_complete: bool) -> Vec<String> {
        let drift =
            self.pending.iter().flat_map(|(judge, counts)| judge.warnings(counts, is_complete));
        self.settled_warnings().into_iter().chain(drift.map(|own| own.to_string())).collect()
    }

    /// The warnings but for those of drift, which more blocks of the same file may withdraw.
    #[doc(hidden)]
    pub fn settled_warnings(&self) -> Vec<String> {
        let warnings = self.entries.iter().filter(|entry| entry.is_warning);
        warnings.map(|entry| entry.message.to_string()).collect()
    }

    /// The notices, without the warnings.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let note = |own: &Entry| (own.topic.clone(), own.message.to_string(), own.counted.clone());
        self.entries.iter().filter(|entry| !entry.is_warning).map(note).collect()
    }

    pub(crate) fn add_note(&mut self, note: Note) {
        let (topic, message, counted) = note;
        self.add(Entry { topic, message: message.into(), is_warning: false, counted });
    }

    /// Adds the messages of `other`, summing the counts that both hold.
    pub fn merge(&mut self, other: Notices) {
        other.entries.into_iter().for_each(|entry| self.add(entry));
        other.pending.into_iter().for_each(|(judge, counts)| self.submit(judge, counts));
    }

    /// Adds to the counts that this very judge has been given.
    pub(crate) fn submit(&mut self, judge: Arc<dyn Judge>, counts: Counts) {
        let Some((_, sums)) = self.pending.iter_mut().find(|own| Arc::ptr_eq(&own.0, &judge))
        else {
            return self.pending.push((judge, counts));
        };
        sums.iter_mut().flatten().zip(counts.iter().flatten()).for_each(|(sum, more)| *sum += more);
    }

    /// For what only the program knows of a result.
    #[doc(hidden)]
    pub fn add_warning(&mut self, warning: &str) {
        self.warn(warning);
    }

    /// Adds a notice.
    pub(crate) fn push(&mut self, message: impl Into<Diagnostic>) {
        let message = message.into();
        self.push_once(message.to_string(), message);
    }

    pub(crate) fn warn(&mut self, message: impl Into<Diagnostic>) {
        let message = message.into();
        self.add(Entry { topic: message.to_string(), message, is_warning: true, counted: None });
    }

    /// Keeps only the first message on a topic, for messages that quote an example.
    pub(crate) fn push_once(&mut self, topic: String, message: Diagnostic) {
        self.add(Entry { topic, message, is_warning: false, counted: None });
    }

    /// Counts something. `what` completes "12 …", with `[s]` or `[is|are]` where the number matters.
    pub(crate) fn count(&mut self, count: usize, what: &'static str) {
        self.count_in(count, what, "");
    }

    /// As [`Self::count`], with the user's text for the `{}` in `what`.
    pub(crate) fn count_in(&mut self, count: usize, what: &'static str, place: &str) {
        let [one, many] = [true, false].map(|is_one| {
            let pieces = what.split(['[', ']']).enumerate().map(|(at, piece)| {
                let (one, many) = piece.split_once('|').unwrap_or(("", piece));
                if at % 2 == 1 && is_one { one } else { many }
            });
            pieces.collect::<String>().replace("{}", place)
        });
        if count > 0 {
            self.add_note((many.clone(), many, Some((count, one))));
        }
    }

    fn add(&mut self, entry: Entry) {
        let Some(&index) = self.by_topic.get(&entry.topic) else {
            self.by_topic.insert(entry.topic.clone(), self.entries.len());
            return self.entries.push(entry);
        };
        if let (Some((count, _)), Some((more, _))) =
            (&mut self.entries[index].counted, entry.counted)
        {
            *count += more;
        }
    }
}
