//! Rounds a transport: rows bid for the seats of their few choices until each has one (Bertsekas's auction).
//! The backend's prices are already nearly right, so it takes a few bids a row.

use std::collections::VecDeque;

use crate::problem::transport::{CLASSES, Choice, Choices};

/// The least that a bid raises a price by, in units of score. The result is within that of the best, for each row.
const LEAST_RAISE: f64 = 0.2;
/// After so many bids a row, the least raise doubles, which ends a war among equal rows.
const PATIENCE: usize = 4;
/// The price of a cluster that has no seat.
const SOLD_OUT: u64 = 1 << 50;
const NOBODY: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Seat {
    price: u64,
    holder: u32,
}

/// Row `i` is in seat `i`, of the cluster `homes[i]`, and those rise. Returns the row that takes each seat,
/// or `None` if the rows are best left where they are.
pub(super) fn reseat(choices: &[Choices], homes: &[u32], clusters: usize) -> Option<Vec<u32>> {
    // Each cluster's seats are a heap, with the cheapest first.
    let mut seats = vec![Seat { price: 0, holder: NOBODY }; homes.len()];
    let mut prices = vec![SOLD_OUT; clusters.next_multiple_of(CLASSES)];
    let mut places = vec![0..0; prices.len()];
    for (seat, &home) in homes.iter().enumerate() {
        let own = &mut places[home as usize];
        *own = if own.end == 0 { seat } else { own.start }..seat + 1;
        prices[home as usize] = 0;
    }
    let mut waiting = VecDeque::from_iter(0..homes.len() as u32);
    let (mut costs, mut least) = (vec![0; homes.len()], (LEAST_RAISE * Choice::UNITS) as u64);
    let mut bids = 0;
    while let Some(row) = waiting.pop_front() {
        let (choice, lead) = best(&choices[row as usize], &prices);
        let (cluster, heap) = (choice.cluster(), &mut seats[places[choice.cluster()].clone()]);
        let outbid =
            replace_cheapest(heap, Seat { price: prices[cluster] + lead + least, holder: row });
        (prices[cluster], costs[row as usize]) = (heap[0].price, u64::from(choice.cost()));
        waiting.extend((outbid != NOBODY).then_some(outbid));
        bids += 1;
        if bids == PATIENCE * homes.len() {
            (bids, least) = (0, (2 * least).min(Choice::HIGHEST_COST as u64));
        }
    }
    let before: u64 = choices.iter().map(|own| u64::from(own[CLASSES].cost())).sum();
    (costs.iter().sum::<u64>() < before).then(|| seats.iter().map(|seat| seat.holder).collect())
}

/// A row's best choice at these prices, and its lead over the best other cluster. The row's own cluster is
/// always a choice, so a seat can be found for everyone.
#[inline]
fn best(choices: &Choices, prices: &[u64]) -> (Choice, u64) {
    let key = |at: usize| {
        (u64::from(choices[at].cost()) + prices[choices[at].cluster()]) << 5 | at as u64
    };
    let home = choices[CLASSES].cluster();
    let is_listed = choices[home % CLASSES].cluster() == home;
    let (mut first, mut second) = (if is_listed { u64::MAX } else { key(CLASSES) }, u64::MAX);
    for key in (0..CLASSES).map(key) {
        (first, second) = (first.min(key), second.min(first.max(key)));
    }
    (choices[first as usize % 32], ((second >> 5) - (first >> 5)).min(Choice::HIGHEST_COST as u64))
}

/// Returns who held it.
#[inline]
fn replace_cheapest(heap: &mut [Seat], seat: Seat) -> u32 {
    let (outbid, mut at) = (heap[0].holder, 0);
    loop {
        let children = 2 * at + 1..heap.len().min(2 * at + 3);
        let cheaper = children.min_by_key(|&child| heap[child].price);
        let Some(child) = cheaper.filter(|&child| heap[child].price < seat.price) else { break };
        (heap[at], at) = (heap[child], child);
    }
    heap[at] = seat;
    outbid
}
