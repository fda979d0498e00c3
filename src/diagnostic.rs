//! Errors, warnings and notices as data. They name settings and never spell them: the program, Python
//! and `Display` each do that in their own way.

use std::fmt::{self, Display};
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use foldhash::HashMap;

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

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// Something unusual about the input, and how it was read.
    #[default]
    Notice,
    /// A reason not to trust a result.
    Warning,
    /// The reason that there is no result.
    Error,
}

/// A setting that a message names, usually as the way to mend its fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The builder method or the argument, such as `max_iter`.
    pub name: &'static str,
    /// The value that it has, or should be given.
    pub value: Option<String>,
}

/// A message whose settings can be spelled for any interface. `Display` spells them for Rust.
///
/// ```
/// let error = fairmetric::LfrParams::new().sensitive("sex").restarts(0).settings().unwrap_err();
/// assert!(error.to_string().starts_with("`restarts` must be from 1"));
/// let shouted = error.diagnostic().spelled(|setting| Some(setting.name.to_uppercase()));
/// assert!(shouted.starts_with("RESTARTS must be from 1"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostic {
    severity: Severity,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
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
    /// Whether it is a notice, a warning or an error.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// The message, with each setting as `spell` gives it. Where that is `None`, the interface lacks
    /// the setting, and advice that needs it is left out.
    pub fn spelled(&self, spell: impl Fn(&Setting) -> Option<String>) -> String {
        self.text(&spell)
    }

    fn text(&self, spell: &dyn Fn(&Setting) -> Option<String>) -> String {
        let is_lacking = |part: &Part| matches!(part, Part::Setting(s) if spell(s).is_none());
        let text = |part: &Part| match part {
            Part::Fact(text) => text.clone(),
            Part::Setting(setting) => spell(setting).unwrap_or_else(|| setting.to_string()),
            Part::Optional(clause) if clause.parts.iter().any(is_lacking) => String::new(),
            Part::Optional(clause) => clause.text(spell),
        };
        self.parts.iter().map(text).collect()
    }

    pub(crate) fn setting(name: &'static str, value: Option<String>) -> Self {
        Self { parts: vec![Part::Setting(Setting { name, value })], ..Self::default() }
    }

    pub(crate) fn optional(self) -> Self {
        Self { parts: vec![Part::Optional(self)], ..Self::default() }
    }

    pub(crate) fn then(mut self, more: Self) -> Self {
        self.parts.extend(more.parts);
        self
    }
}

impl From<String> for Diagnostic {
    fn from(text: String) -> Self {
        Self { parts: vec![Part::Fact(text)], ..Self::default() }
    }
}

impl From<&str> for Diagnostic {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // These belong to another builder than the one whose call fails.
        let name = match self.name {
            "triplet_columns" => "TripletOptions::columns",
            "id" => "TripletOptions::id",
            "triplet_format" => "TripletOptions::format",
            "answer_weight" => "TripletOptions::weight",
            "neighbours" => "count",
            // An audit's `id`, which is not the triplets'.
            "person_id" => "id",
            name => name,
        };
        match &self.value {
            Some(value) => write!(f, "`{name}({value})`"),
            None => write!(f, "`{name}`"),
        }
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(|setting| Some(setting.to_string())))
    }
}

/// An error whose message names the cause and, where there is one, the setting that mends it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{diagnostic}")]
pub struct Error {
    kind: ErrorKind,
    diagnostic: Diagnostic,
    earlier: Vec<Diagnostic>,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Its message, for an interface that has other names for the settings.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.diagnostic
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Diagnostic>) -> Self {
        let diagnostic = Diagnostic { severity: Severity::Error, ..message.into() };
        Self { kind, diagnostic, earlier: Vec::new() }
    }

    /// The notices and warnings of a fit that missed its limits, which often say why it did.
    pub fn earlier(&self) -> &[Diagnostic] {
        &self.earlier
    }

    pub(crate) fn after(self, earlier: Vec<Diagnostic>) -> Self {
        Self { earlier, ..self }
    }

    pub(crate) fn usage(message: impl Into<Diagnostic>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn data(message: impl Into<Diagnostic>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn limit(message: impl Into<Diagnostic>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub(crate) fn model_file(message: impl Into<Diagnostic>) -> Self {
        Self::new(ErrorKind::ModelFile, message)
    }

    pub(crate) fn device(message: impl Into<Diagnostic>) -> Self {
        Self::new(ErrorKind::Device, message)
    }

    /// `action` completes "cannot …", as in "read data.csv".
    pub(crate) fn io(action: impl Display, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io(cause.kind()), format!("cannot {action}: {cause}"))
    }

    /// Puts the place of the error, such as a file's name or a setting, before its message.
    pub(crate) fn within(self, place: impl Into<Diagnostic>) -> Self {
        Self::new(self.kind, place.into().then(": ".into()).then(self.diagnostic))
            .after(self.earlier)
    }
}

/// Messages in the order they first arose, without duplicates.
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
    /// `is_whole` says that the counts are of all the rows, and not of a part that may be sorted.
    fn warnings(&self, counts: &[Vec<f64>], is_whole: bool) -> Vec<Diagnostic>;
}

#[derive(Clone, Debug)]
struct Entry {
    topic: String,
    message: Diagnostic,
    /// The count that goes before the message, and the message for a count of 1.
    counted: Option<(usize, Diagnostic)>,
}

/// A notice as it goes to another process: its topic, its words, and any count with the words for 1.
pub(crate) type Note = (String, String, Option<(usize, String)>);

impl Notices {
    /// The notices, without the warnings. None may name a setting.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let note = |Entry { topic, message, counted }: &Entry| {
            let counted = counted.as_ref().map(|(count, one)| (*count, one.to_string()));
            (topic.clone(), message.to_string(), counted)
        };
        self.entries
            .iter()
            .filter(|own| own.message.severity == Severity::Notice)
            .map(note)
            .collect()
    }

    pub(crate) fn add_note(&mut self, (topic, message, counted): Note) {
        let counted = counted.map(|(count, one)| (count, one.into()));
        self.add(Entry { topic, message: message.into(), counted });
    }

    /// The notices, oldest first.
    pub fn messages(&self) -> Vec<String> {
        self.texts(Severity::Notice)
    }

    /// The notices and any warnings, oldest first.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.judged(true)
    }

    /// The same for one part of a table whose other parts will never be merged. It may be a part of a
    /// sorted table, so only values that no training row came near count as drift.
    pub fn of_part(&self) -> Vec<Diagnostic> {
        self.judged(false)
    }

    fn judged(&self, is_whole: bool) -> Vec<Diagnostic> {
        let judged =
            self.pending.iter().flat_map(|(judge, counts)| judge.warnings(counts, is_whole));
        let judged = judged.map(|message| Diagnostic { severity: Severity::Warning, ..message });
        self.settled().into_iter().chain(judged).collect()
    }

    /// As [`diagnostics`](Self::diagnostics), without the warnings of drift, which more blocks of the
    /// same file may withdraw.
    pub fn settled(&self) -> Vec<Diagnostic> {
        let diagnostic = |Entry { message, counted, .. }: &Entry| match counted {
            None => message.clone(),
            Some((1, one)) => message!("1 ").then(one.clone()),
            Some((count, _)) => message!("{count} ").then(message.clone()),
        };
        self.entries.iter().map(diagnostic).collect()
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

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.texts(Severity::Warning)
    }

    /// Adds a notice.
    pub(crate) fn push(&mut self, message: impl Into<Diagnostic>) {
        let message = message.into();
        self.push_once(message.to_string(), message);
    }

    pub(crate) fn warn(&mut self, message: impl Into<Diagnostic>) {
        self.push(Diagnostic { severity: Severity::Warning, ..message.into() });
    }

    /// Keeps only the first message on a topic, for messages that quote an example.
    pub(crate) fn push_once(&mut self, topic: String, message: Diagnostic) {
        self.add(Entry { topic, message, counted: None });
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

    fn texts(&self, severity: Severity) -> Vec<String> {
        let chosen = self.diagnostics().into_iter().filter(|message| message.severity == severity);
        chosen.map(|message| message.to_string()).collect()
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
