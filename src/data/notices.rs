//! What the user should know about how their data was read.

use foldhash::HashMap;

/// Messages in the order they first arose, without duplicates.
///
/// Counts of the same thing add up, so a file that is read in blocks gives one message with the
/// total, in constant memory.
#[derive(Clone, Debug, Default)]
pub struct Notices {
    entries: Vec<(String, Notice)>,
    by_topic: HashMap<String, usize>,
    /// Doubts about the reading that are grave enough for a report's warnings.
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug)]
enum Notice {
    Plain(String),
    Counted { count: usize, one: String, many: String },
}

impl Notices {
    /// The messages, oldest first.
    pub fn messages(&self) -> Vec<String> {
        let message = |notice: &Notice| match notice {
            Notice::Plain(message) => message.clone(),
            Notice::Counted { count: 1, one, .. } => format!("1 {one}"),
            Notice::Counted { count, many, .. } => format!("{count} {many}"),
        };
        self.entries.iter().map(|(_, notice)| message(notice)).collect()
    }

    /// Adds the messages of `other`, summing the counts that both hold.
    pub fn merge(&mut self, other: Notices) {
        for (topic, notice) in other.entries {
            self.add(topic, notice);
        }
        other.warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    pub(crate) fn push(&mut self, message: impl Into<String>) {
        let message = message.into();
        self.add(message.clone(), Notice::Plain(message));
    }

    pub(crate) fn warn(&mut self, message: String) {
        if !self.warnings.contains(&message) {
            self.warnings.push(message);
        }
    }

    /// Keeps only the first message on a topic, for messages that quote an example.
    pub(crate) fn push_once(&mut self, topic: String, message: String) {
        self.add(topic, Notice::Plain(message));
    }

    /// Counts something. `one` completes "1 …" and `many` completes "12 …".
    pub(crate) fn count(&mut self, count: usize, one: impl Into<String>, many: impl Into<String>) {
        if count > 0 {
            let many = many.into();
            self.add(many.clone(), Notice::Counted { count, one: one.into(), many });
        }
    }

    /// Counts cells of a column. `what` completes "12 cells of `age` are …".
    pub(crate) fn count_cells(&mut self, count: usize, column: &str, what: &str) {
        let one = format!("cell of `{column}` is {what}");
        self.count(count, one, format!("cells of `{column}` are {what}"));
    }

    fn add(&mut self, topic: String, notice: Notice) {
        let Some(&index) = self.by_topic.get(&topic) else {
            self.by_topic.insert(topic.clone(), self.entries.len());
            return self.entries.push((topic, notice));
        };
        if let (Notice::Counted { count, .. }, Notice::Counted { count: more, .. }) =
            (&mut self.entries[index].1, notice)
        {
            *count += more;
        }
    }
}
