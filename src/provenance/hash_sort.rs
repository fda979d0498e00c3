//! Sorts by hashes. They are spread evenly, so their first bits say where each belongs.

use rayon::prelude::*;

/// The first so many bits choose a bucket, which one thread sorts.
const BUCKET_BITS: u32 = 8;

/// The items of all parts in order. They must sort by their `hash` before anything else.
pub(crate) fn sorted_by_hash<T>(mut parts: Vec<Vec<T>>, hash: impl Fn(&T) -> u64 + Sync) -> Vec<T>
where
    T: Copy + Default + Ord + Send + Sync,
{
    let into_buckets = |part: &mut Vec<T>| {
        let bucket = |item: &T| (hash(item) >> (64 - BUCKET_BITS)) as usize;
        deal(&[&part.clone()], 1 << BUCKET_BITS, bucket, part)
    };
    let bounds: Vec<Vec<usize>> = parts.par_iter_mut().map(into_buckets).collect();
    let mut sorted = vec![T::default(); parts.iter().map(Vec::len).sum()];
    let mut rest = &mut sorted[..];
    let buckets = (0..1 << BUCKET_BITS).map(|at| {
        let own = parts.iter().zip(&bounds).map(|(part, bounds)| &part[bounds[at]..bounds[at + 1]]);
        let sources = Vec::from_iter(own);
        let count: usize = sources.iter().map(|source| source.len()).sum();
        (sources, rest.split_off_mut(..count).expect("each item has a place"))
    });
    Vec::from_iter(buckets).into_par_iter().for_each(|(sources, out)| {
        // With more places than items, few items share one.
        let bits = out.len().max(1).ilog2().min(14) + 2;
        let place = |item: &T| (hash(item) << BUCKET_BITS >> (64 - bits)) as usize;
        deal(&sources, 1 << bits, place, out);
        let mut at = 1;
        while at < out.len() {
            if out[at] < out[at - 1] {
                let is_other = |item: &T| place(item) != place(&out[at]);
                let start = out[..at].iter().rposition(is_other).map_or(0, |before| before + 1);
                at = out[at..].iter().position(is_other).map_or(out.len(), |more| at + more);
                out[start..at].sort_unstable();
            }
            at += 1;
        }
    });
    sorted
}

/// Fills `out` with the items in the order of their places, and returns where each place's start and end.
fn deal<T: Copy>(
    sources: &[&[T]],
    places: usize,
    place: impl Fn(&T) -> usize,
    out: &mut [T],
) -> Vec<usize> {
    let mut bounds = vec![0; places + 2];
    sources.iter().copied().flatten().for_each(|item| bounds[place(item) + 2] += 1);
    let mut below = 0;
    for bound in &mut bounds {
        below += *bound;
        *bound = below;
    }
    sources.iter().copied().flatten().for_each(|item| {
        let next = &mut bounds[place(item) + 1];
        out[*next] = *item;
        *next += 1;
    });
    bounds
}

#[cfg(test)]
mod tests {
    use crate::provenance::fingerprint::mix;

    #[test]
    fn it_agrees_with_a_plain_sort_whether_hashes_are_rare_or_common() {
        for (count, kinds) in [(0, 1), (5, 9), (30_000, 1 << 40), (30_000, 9000), (30_000, 3)] {
            let mut items =
                Vec::from_iter((0..count).map(|at| (mix(mix(at, 1) % kinds, 2), mix(at, 3) % 4)));
            let parts = items.chunks(7001).map(<[_]>::to_vec).collect();
            items.sort_unstable();
            assert!(super::sorted_by_hash(parts, |item| item.0) == items);
        }
    }
}
