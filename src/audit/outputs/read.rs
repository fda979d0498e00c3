//! Reads the columns of scores, decisions and codes.

use foldhash::HashSet;

use super::Outputs;
use crate::audit::AuditOptions;
use crate::audit::conclude::{RowOutputs, are_probabilities};
use crate::data::split::RowSplit;
use crate::data::{Columns, Dataset, NO_LABEL, Sensitive, Target, Weights};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Table, quoted, spell};

const MAX_CODES: usize = 4096;
/// Leaving such rows out would let a model choose whom it is measured on.
const LACKING: &str = "is a missing output; every row that has a group needs one";

impl Outputs {
    fn check(&self) -> Result<()> {
        match self {
            Self { score: None, decision: None, code: None, released_table: None, .. }
                if self.released.is_empty() =>
            {
                bail!(Usage, "there is nothing to measure; give " [score] ", " [decision] ", "
                    [code] " or " [released] {", or a released table with " [released_file]})
            }
            Self { threshold: Some(_), score: None, .. }
            | Self { threshold: Some(_), decision: Some(_), .. } => {
                bail!(Usage, [threshold] " makes decisions of a " [score] ", so it needs one, and "
                    "takes no " [decision])
            }
            Self { threshold: Some(threshold), .. } if !threshold.is_finite() => {
                bail!(Usage, [threshold] " must be a finite number")
            }
            Self { multiclass: true, score: Some(_), .. }
            | Self { multiclass: true, positive: Some(_), .. } => {
                bail!(Usage, [multiclass] " has no positive label, so it takes no " [score] " or "
                    [positive])
            }
            Self { positive: Some(_), target: None, decision: None, .. } => {
                bail!(Usage, [positive] " names a label of " [target] " or " [decision])
            }
            _ => Ok(()),
        }
    }

    pub(super) fn dataset<'a>(
        &self,
        options: &AuditOptions,
        table: &'a Table,
        notices: &mut Notices,
    ) -> Result<Dataset<'a>> {
        self.check()?;
        let columns = Columns::new(table, &self.missing, &[""; 0]);
        let weights =
            options.weight.as_ref().map(|name| Weights::read(&columns, name)).transpose()?;
        let counts = Weights::counts(&weights);
        let fit = |spec: &String| {
            let rows = (0..table.rows()).filter(|&row| counts(row));
            let target =
                Target::fit(&columns, spec, self.positive.as_deref(), self.multiclass, rows)?;
            match self.decision.as_ref().filter(|_| self.multiclass) {
                Some(decision) => target.with_labels_of(&columns.get(decision)?),
                None => Ok(target),
            }
        };
        let target = self.target.as_ref().map(fit).transpose()?;
        if let (Some(target), None, false) = (&target, &self.positive, self.multiclass)
            && target.is_positive_a_guess()
            && self.target.as_ref().is_some_and(|spec| table.has(spec))
        {
            notices.push(message!((quoted(&target.classes[1])) " is taken for the positive "
                "label; " [positive] " names the other"));
        }
        let sensitive = Sensitive::fit(&columns, &options.sensitive, options.each)?;
        Dataset::read(columns, target, Some(sensitive), weights, notices)
    }

    pub(super) fn read(
        &self,
        dataset: &Dataset<'_>,
        rows: &[u32],
        notices: &mut Notices,
    ) -> Result<RowOutputs> {
        let (columns, truth) = (&dataset.columns, dataset.target.as_ref());
        let scores = self.score.as_ref().map(|name| scores(columns, name, rows)).transpose()?;
        let mut given = RowOutputs { decided: vec![0; rows.len()], ..RowOutputs::default() };
        if let Some(spec) = &self.decision {
            let positive = self.positive.as_deref();
            let decision = Target::of_decisions(columns, spec, truth, positive, self.multiclass)?;
            let is_audited = |row: usize| rows.binary_search(&(row as u32)).is_ok();
            let decided = decision.read(columns, is_audited, notices)?;
            if let Some(&row) = rows.iter().find(|&&row| decided[row as usize] == NO_LABEL) {
                return Err(columns.get(decision.column())?.error(row as usize, LACKING));
            }
            given.decided = rows.iter().map(|&row| decided[row as usize]).collect();
            given.labels = truth.unwrap_or(&decision).classes.clone();
        } else if let Some(scores) = &scores {
            let Some(threshold) = self.threshold.or(are_probabilities(scores).then_some(0.5))
            else {
                let end = |pick| spell(scores.iter().copied().reduce(pick).unwrap_or_default());
                let [low, high] = [f64::min, f64::max].map(end);
                bail!(Usage, "the scores run from {low} to {high}, so they are not probabilities; "
                    "give " [threshold] " or " [decision]);
            };
            given.threshold = Some(threshold);
            given.decided = scores.iter().map(|&score| (score >= threshold).into()).collect();
            given.labels = truth.map_or(vec!["no".into(), "yes".into()], |t| t.classes.clone());
        }
        if let Some(name) = &self.code {
            let (names, codes) = codes(columns, name, rows)?;
            (given.code_names, given.codes) = (names, Some(codes));
        }
        Ok(RowOutputs { scores, multiclass: self.multiclass && !given.labels.is_empty(), ..given })
    }

    /// The columns in which duplicate rows would be equal: the model's likely inputs, and its outputs.
    /// A column that numbers the rows is left out, since it would hide them.
    pub(super) fn columns_to_compare(
        &self,
        dataset: &Dataset<'_>,
        rows: &[u32],
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let (columns, table) = (&dataset.columns, dataset.columns.table);
        let specs = self.score.iter().chain(&self.decision).chain(&self.code);
        let mut made: Vec<usize> =
            specs.map(|spec| Ok(RowSplit::parse(columns, spec)?.0.index)).collect::<Result<_>>()?;
        for name in self.released.iter().filter(|_| self.released_table.is_none()) {
            made.extend(table.find_all(name, &[])?);
        }
        let roles = dataset.role_columns();
        let is_input = |at: &usize| {
            let mut seen = HashSet::default();
            !made.contains(at)
                && !roles.contains(&table.header.names[*at].as_str())
                && !rows.iter().all(|&row| seen.insert(table.columns[*at].identity(row as usize)))
        };
        Ok(((0..table.columns.len()).filter(is_input).collect(), made))
    }
}

fn scores(columns: &Columns<'_>, name: &str, rows: &[u32]) -> Result<Vec<f64>> {
    let cells = columns.get(name).map_err(|error| error.within(message!([score])))?;
    let score = |row: usize| match cells.number(row) {
        score if score.is_nan() => Err(cells.error(row, LACKING)),
        score if score.is_infinite() => {
            Err(cells.number_error(row, message!("labels go to "[decision])))
        }
        score if score.abs() > 1e15 => Err(cells.error(row, "is above the limit of 1e15")),
        score => Ok(score + 0.0),
    };
    rows.iter().map(|&row| score(row as usize)).collect()
}

/// The codes' names, and each row's code. Small whole numbers stand for themselves, as ours do.
fn codes(columns: &Columns<'_>, name: &str, rows: &[u32]) -> Result<(Vec<String>, Vec<u16>)> {
    let cells = columns.get(name).map_err(|error| error.within(message!([code])))?;
    if let Some(&row) = rows.iter().find(|&&row| cells.number(row as usize).is_nan()) {
        return Err(cells.error(row as usize, LACKING));
    }
    let (mut names, places) = cells.exactly(rows);
    if names.len() > MAX_CODES {
        bail!(Limit, (cells.about("the code ")) " has more values than the limit of {MAX_CODES}; "
            "numbers go to " [score] " or " [released]);
    }
    let number =
        |name: &String| name.parse().ok().filter(|n: &u16| *n < 1024 && n.to_string() == *name);
    let numbers: Option<Vec<u16>> = names.iter().map(number).collect();
    if let Some(&highest) = numbers.iter().flatten().max() {
        names = (0..=highest).map(|code| code.to_string()).collect();
    }
    let code =
        |place: u32| numbers.as_ref().map_or(place as u16, |numbers| numbers[place as usize]);
    Ok((names, places.into_iter().map(code).collect()))
}
