//! Which of a machine's cards a process may use, and which of them a cluster's worker takes.

use wgpu::DeviceType;

pub(super) const NVIDIA: u32 = 0x10de;

/// What tells an adapter's card from the others. A card has an adapter for each API that drives it.
#[derive(Clone, Debug)]
pub(super) struct Card {
    pub vendor: u32,
    pub kind: DeviceType,
    pub api: wgpu::Backend,
    /// Such as `0000:01:00.0`. Empty if the driver does not say.
    pub bus: String,
    /// As `nvidia-smi -L` prints it.
    pub uuid: Option<String>,
}

/// One adapter for each card among those at `places`.
fn distinct(cards: &[Card], places: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut kept: Vec<usize> = Vec::new();
    for at in places {
        if !kept.iter().any(|&earlier| is_same(cards, earlier, at)) {
            kept.push(at);
        }
    }
    kept
}

fn is_same(cards: &[Card], a: usize, b: usize) -> bool {
    a == b || (cards[a].bus == cards[b].bus && !cards[a].bus.is_empty())
}

/// The place of an NVIDIA card in a value of `CUDA_VISIBLE_DEVICES`. As in CUDA, an entry is an index or
/// the start of a UUID, and the list ends at the first that names no card. Indices follow the bus.
fn place_in(list: &str, cards: &[Card], at: usize) -> Option<usize> {
    let is_peer =
        |&other: &usize| cards[other].vendor == NVIDIA && cards[other].api == cards[at].api;
    let mut peers = distinct(cards, (0..cards.len()).filter(is_peer));
    peers.sort_by_key(|&peer| &cards[peer].bus);
    let named = |entry: &str| {
        if let Ok(index) = entry.parse::<usize>() {
            return peers.get(index).copied();
        }
        let has_uuid =
            |&&peer: &&usize| cards[peer].uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry));
        let mut matching = peers.iter().filter(has_uuid);
        matching.next().copied().filter(|_| entry.starts_with("GPU-") && matching.next().is_none())
    };
    list.split(',').map(str::trim).map_while(named).position(|named| is_same(cards, named, at))
}

/// The places of the adapters that may be used, best first. `list` is `CUDA_VISIBLE_DEVICES`, which
/// hides and orders NVIDIA's cards, and says nothing of the others.
pub(super) fn visible(cards: &[Card], list: Option<&str>) -> Vec<usize> {
    let ranked = cards.iter().enumerate().filter_map(|(at, card)| {
        let kind = match card.kind {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::Cpu => 3,
            _ => 2,
        };
        let place = match list {
            Some(list) if card.vendor == NVIDIA => place_in(list, cards, at)?,
            _ => usize::MAX,
        };
        Some((kind, place, at))
    });
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., at)| at).collect()
}

/// The adapter of the worker with this `seat` on its host. The workers take turns among those of
/// `allowed` that are like its first, so that none is left with an integrated or a software one.
pub(super) fn for_seat(cards: &[Card], allowed: &[usize], seat: usize) -> Option<usize> {
    let best = &cards[*allowed.first()?];
    let is_alike = |&at: &usize| (cards[at].kind, cards[at].api) == (best.kind, best.api);
    let alike = distinct(cards, allowed.iter().copied().filter(is_alike));
    Some(alike[seat % alike.len()])
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Vulkan};

    use super::*;

    fn card(vendor: u32, kind: DeviceType, bus: &str) -> Card {
        Card { vendor, kind, api: Vulkan, bus: bus.into(), uuid: None }
    }

    fn nvidia(bus: &str, uuid: &str) -> Card {
        Card { uuid: Some(uuid.into()), ..card(NVIDIA, DeviceType::DiscreteGpu, bus) }
    }

    /// By their buses, CUDA numbers NVIDIA's cards 4, 2, 3.
    fn server() -> Vec<Card> {
        vec![
            card(0x10005, DeviceType::Cpu, ""),
            card(0x8086, DeviceType::IntegratedGpu, "0000:00:02.0"),
            nvidia("0000:3b:00.0", "GPU-ab12"),
            nvidia("0000:af:00.0", "GPU-ab34"),
            nvidia("0000:1a:00.0", "GPU-cd56"),
        ]
    }

    #[test]
    fn cuda_visible_devices_hides_and_orders_only_nvidias_cards() {
        assert_eq!(visible(&server(), None), [2, 3, 4, 1, 0]);
        for (list, expected) in [
            ("0", &[4][..]),
            ("2, 1", &[3, 2]),
            ("0,2,-1,1", &[4, 3]),
            ("1,3,0", &[2]),
            ("1,1", &[2]),
            ("GPU-ab34,0", &[3, 4]),
            ("GPU-c", &[4]),
            ("GPU-ab,0", &[]),
            ("MIG-ab12", &[]),
            ("NoDevFiles", &[]),
            ("-1", &[]),
            ("", &[]),
        ] {
            assert_eq!(visible(&server(), Some(list)), [expected, &[1, 0]].concat(), "{list}");
        }
        assert!(visible(&[nvidia("", "GPU-ab12")], Some("")).is_empty());
        let mixed = [card(0x1002, DeviceType::DiscreteGpu, "0000:01:00.0"), nvidia("", "GPU-ab12")];
        assert_eq!((visible(&mixed, Some("0")), visible(&mixed, Some("1"))), (vec![1, 0], vec![0]));
    }

    #[test]
    fn a_card_with_several_adapters_counts_once() {
        let (first, second) = (nvidia("0000:01:00.0", "GPU-a"), nvidia("0000:02:00.0", "GPU-b"));
        let direct = || Card { api: Dx12, bus: String::new(), ..first.clone() };
        let cards = [first.clone(), first.clone(), second, direct(), direct()];
        assert_eq!(visible(&cards, Some("1")), [2, 4]);
        let seats = [0, 1, 2].map(|seat| for_seat(&cards, &[0, 1, 2, 3, 4], seat));
        assert_eq!(seats, [Some(0), Some(2), Some(0)]);
    }

    #[test]
    fn workers_take_turns_among_the_best_cards_that_they_may_see() {
        let cards = server();
        let taken = |list| [0, 1, 2, 3].map(|seat| for_seat(&cards, &visible(&cards, list), seat));
        assert_eq!(taken(None), [2, 3, 4, 2].map(Some));
        assert_eq!(taken(Some("2,0")), [3, 4, 3, 4].map(Some));
        assert_eq!(taken(Some("")), [Some(1); 4]);
        assert_eq!(for_seat(&cards, &[], 1), None);
    }
}
