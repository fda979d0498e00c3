//! Refuses embeddings that would score well under any map.

use crate::data::{Embeddings, JudgedQuery};
use crate::diagnostic::{Diagnostic, Notices, Result, bail};

/// So many copies of one vector are an error if they are most of the rows, and earn a warning if they are
/// over a tenth.
const MANY_COPIES: usize = 10;
/// The queries that show whether they are copies of their documents.
const QUERIES_LOOKED_AT: usize = 32;

/// An embedding job that fails often gives many rows one vector. Merged, they would be all too easy to find.
/// `firsts` has the first copy of each row.
pub(super) fn check_variety(
    of: &Embeddings<'_>,
    firsts: &[u32],
    kind: &str,
    notices: &mut Notices,
) -> Result<()> {
    let mut counts = vec![0_u32; of.rows()];
    firsts.iter().for_each(|&first| counts[first as usize] += 1);
    let commonest = counts.iter().enumerate().max_by_key(|own| own.1);
    let Some((row, copies)) = commonest.map(|(row, &count)| (row, count as usize)) else {
        return Ok(());
    };
    let (file, place, rows) = (of.table.name(), of.table.place(row), firsts.len());
    let fact = format!("{file}: {copies} of the {rows} {kind} have the vector of {place}");
    if 2 * copies > rows && (copies >= MANY_COPIES || (copies == rows && rows > 1)) {
        bail!(
            Data,
            "{fact}, so no search can tell them apart; embed them again, or remove the repeats"
        );
    } else if 10 * copies > rows && copies >= MANY_COPIES {
        notices.warn(format!(
            "{fact}, and count as one; unless they repeat one text, embed them again"
        ));
    }
    Ok(())
}

/// Where most queries are copies of a relevant document, the MRR is near 1 under any map. That may be meant
/// if they have other documents too, and their table has no other embedding, which `remedy` is about.
pub(super) fn check_queries_differ(
    judged: &[JudgedQuery],
    queries: &Embeddings<'_>,
    documents: &Embeddings<'_>,
    remedy: Diagnostic,
    notices: &mut Notices,
) -> Result<()> {
    let some = Vec::from_iter(judged.iter().step_by(judged.len().div_ceil(QUERIES_LOOKED_AT)));
    let is_most = |is: &dyn Fn(&JudgedQuery) -> bool| {
        2 * some.iter().filter(|own| is(own)).count() > some.len()
    };
    let is_copy = |own: &JudgedQuery| {
        let relevant = documents.units(&Vec::from_iter(own.relevant.iter().map(|pair| pair.0)));
        let query = queries.units(&[own.row]);
        relevant.outer_iter().any(|document| document == query.row(0))
    };
    if !is_most(&is_copy) {
        return Ok(());
    }
    let (file, fact) =
        (queries.table.name(), "most queries have the very vector of a relevant document");
    if queries.table.columns.len() >= 2 * queries.width() || is_most(&|own| own.relevant.len() == 1)
    {
        bail!(Data, "{fact}; if the queries' embedding is another column of {file}, " remedy);
    }
    notices.warn(format!("{fact}, so the MRR says nothing; go by nDCG@10"));
    Ok(())
}
