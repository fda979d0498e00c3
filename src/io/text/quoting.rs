//! Where quoted cells begin and end, and what is wrong when they do not.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

use crate::diagnostic::{Error, error};
use crate::io::{CellValue, Notation, ReadOptions, trim};

/// As a delimiter, a space stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

/// The characters that give a file's text its structure.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

/// Where a cell starts, the quote that opens it, and any that closes it.
type Quoted = (usize, usize, Option<usize>);

impl Syntax {
    pub fn new(delimiter: u8, options: &ReadOptions) -> Self {
        let quote = options.quote.unwrap_or(Some('"')).map(|quote| quote as u8);
        // A doubled quote is always read.
        let escape = options.escape.map(|escape| escape as u8).filter(|&own| Some(own) != quote);
        Self { delimiter, quote, escape }
    }

    pub fn quoted_cells(self, bytes: &[u8]) -> impl Iterator<Item = Quoted> {
        let Self { delimiter, quote, escape } = self;
        let is_stop =
            move |&b: &u8| b == delimiter || b == b'\n' || (b, delimiter) == (b'\t', SPACES);
        let closing = move |quote: u8, mut from: usize| loop {
            let rest = bytes.get(from..)?;
            let at =
                from + escape.map_or_else(|| memchr(quote, rest), |e| memchr2(quote, e, rest))?;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Some(at);
            }
            from = at + 2;
        };
        let mut from = 0;
        std::iter::from_fn(move || {
            loop {
                let open = from + memchr(quote?, bytes.get(from..)?)?;
                let is_padding = |byte: &&u8| b" \t".contains(byte) && !is_stop(byte);
                let start = open - bytes[..open].iter().rev().take_while(is_padding).count();
                from = open + 1;
                if bytes[..start].last().is_none_or(is_stop) {
                    let close = closing(quote?, from);
                    from = close.map_or(bytes.len(), |close| close + 1);
                    return Some((start, open, close));
                }
            }
        })
    }

    /// The text as strict CSV, and the fault of any quoted cell at which it ends early.
    pub fn strict(self, text: &str) -> (Cow<'_, str>, Option<Error>) {
        let delimiter = self.delimiter;
        let has_quotes = || self.quote.and_then(|quote| memchr(quote, text.as_bytes())).is_some();
        if delimiter != SPACES && !has_quotes() {
            return (text.into(), None);
        }
        let push_unquoted = |strict: &mut String, text: &str| match delimiter {
            SPACES => text.chars().for_each(|c| match c {
                ' ' | '\t' if matches!(strict.as_bytes(), [] | [.., b' ' | b'\n']) => {}
                '\n' if strict.ends_with(' ') => strict.replace_range(strict.len() - 1.., "\n"),
                c => strict.push(if c == '\t' { ' ' } else { c }),
            }),
            _ => strict.push_str(text),
        };
        let (mut strict, mut copied) = (String::with_capacity(text.len()), 0);
        let stops = ['\n', delimiter.into(), if delimiter == SPACES { '\t' } else { '\n' }];
        for (start, open, close) in self.quoted_cells(text.as_bytes()) {
            push_unquoted(&mut strict, &text[copied..start]);
            let Some(close) = close else {
                return (strict.into(), Some(self.fault(&text[open..])));
            };
            copied = text[close..].find(stops).map_or(text.len(), |length| close + length);
            match &text[open..copied] {
                cell if trim(&text[close + 1..copied]).is_empty() => strict += cell,
                // What closed it was the opening quote of some later row, or was meant to be escaped.
                cell if cell.contains('\n') || self.seems_escaped(&text[open..=close]) => {
                    return (strict.into(), Some(self.fault(cell)));
                }
                // The quotes are part of the text, as in `"Big" Apple`.
                cell => {
                    let mut inside = cell.to_owned();
                    for mark in [self.quote, self.escape].into_iter().flatten().map(char::from) {
                        inside = inside.replace(mark, &format!("{mark}{mark}"));
                    }
                    strict += &[&cell[..1], &inside, &cell[..1]].concat();
                }
            }
        }
        push_unquoted(&mut strict, &text[copied..]);
        (strict.into(), None)
    }

    fn seems_escaped(self, text: &str) -> bool {
        let is_escaped = |pair: &[u8]| pair[0] == b'\\' && Some(pair[1]) == self.quote;
        self.escape.is_none() && text.as_bytes().windows(2).any(is_escaped)
    }

    /// `cell` starts with a quote that nothing closes properly.
    fn fault(self, cell: &str) -> Error {
        if self.seems_escaped(cell.lines().next().unwrap_or(cell)) {
            return error!(Data, "a quote within a cell has a backslash before it; double such quotes"
                {", or read them with " [escape = '\\']});
        }
        error!(Data, "a quote opens here and is not closed; close it"
            {", or if quotes are ordinary text in this file, pass " [quote = "none"]})
    }

    /// Whether the lines of one record would be rows of a table this wide if quotes were ordinary text,
    /// as they are when two stray quotes have swallowed the rows between them.
    pub fn are_rows(self, lines: &[&str], width: usize) -> bool {
        let split = |line| match self.delimiter {
            SPACES => Vec::from_iter(str::split_whitespace(line)),
            delimiter => Vec::from_iter(str::split(line, char::from(delimiter))),
        };
        let (first, quote) = (split(lines[0]), self.quote.map_or('"', char::from));
        let kind = |cell: &str| {
            let inside = trim(cell).strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
            CellValue::of(inside.unwrap_or(trim(cell)), Notation::LikelyPoint)
        };
        // Numbers in the same place speak for rows, and a number above a word speaks against them.
        let vote = |(a, b): (&&str, &str)| match [kind(a), kind(b)] {
            [CellValue::Missing, _] | [_, CellValue::Missing] => 0,
            // In prose a space follows each comma, whatever follows the delimiter.
            [CellValue::Text, CellValue::Text] if a.starts_with(' ') == b.starts_with(' ') => 0,
            [CellValue::Text, _] | [_, CellValue::Text] => -1,
            _ => 1,
        };
        let is_row = |line| {
            let cells = split(line);
            cells.len() == first.len() && first.iter().zip(cells).map(vote).sum::<i32>() >= 0
        };
        let later = || lines[1..].iter().copied().filter(|line| !trim(line).is_empty());
        first.len() >= width
            && split(lines[lines.len() - 1]).len() == first.len()
            && 2 * later().filter(|line| is_row(line)).count() > later().count()
    }
}
