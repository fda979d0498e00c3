//! A shard's passes on its worker's device, which it shares with the worker's other shards.

use std::sync::{Mutex, PoisonError};

use crate::backend::gpu::adapter_for_seat;
use crate::backend::{Backend, Device, DeviceInfo, Placement};
use crate::diagnostic::Result;
use crate::lfr::training_set::blocks::Blocks;

pub(super) struct ShardDevice {
    backend: Backend,
    /// Half of the worker's limit on GPU memory. Its shards may keep so much on the card between their
    /// passes, and the one whose turn it is may take as much again.
    half: Option<u64>,
    blocks: Option<Blocks>,
}

/// The worker's own device. `seat` numbers it among those that share its host's cards. Unless a GPU was
/// asked for, that is the CPU: all the workers would otherwise try the same card.
pub(super) fn seated(placement: &Placement, seat: usize) -> Result<Placement> {
    let mut own = placement.clone();
    match (own.device, &own.adapter) {
        (Device::Gpu, _) | (Device::Auto, Some(_)) => {
            own.adapter = Some(adapter_for_seat(own.adapter.as_deref(), seat)?.index.to_string());
        }
        (Device::Auto, None) => own.device = Device::Cpu,
        _ => {}
    }
    Ok(own)
}

impl ShardDevice {
    pub fn new(placement: &Placement, seat: usize) -> Result<Self> {
        let half = placement.gpu_memory.map(|limit| limit / 2);
        let backend = Backend::named(&Placement { gpu_memory: half, ..seated(placement, seat)? })?;
        let half = half.filter(|_| backend.info().backend == Device::Gpu);
        Ok(Self { backend, half, blocks: None })
    }

    pub fn info(&self) -> DeviceInfo {
        self.backend.info()
    }

    /// Every shard plans for the same memory, so its sums do not depend on which others are beside it.
    pub fn run(&mut self, pass: impl FnOnce(&mut Blocks) -> Result<()>) -> Result<()> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = self.half.map(|_| TURN.lock().unwrap_or_else(PoisonError::into_inner));
        let done = pass(self.blocks.get_or_insert_with(|| Blocks::new(self.backend.clone())));
        if self.half.is_some_and(|half| self.backend.gpu_bytes() > half) {
            self.blocks = None;
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::gpu::TestFaults;
    use crate::backend::tests::open_gpu;
    use crate::data::Shape;
    use crate::lfr::LfrSettings;
    use crate::problem::lfr::RowPass;
    use crate::problem::strata::Rows;
    use crate::synthetic::problems::{SyntheticTable, query};

    #[test]
    fn shards_keep_within_their_workers_gpu_memory_and_answer_alike() {
        let Some(mut gpu) = open_gpu(Default::default(), TestFaults::default()) else { return };
        // The rows of one shard take about a fifth of this.
        let half = 1 << 20;
        gpu.memory = Some(half);
        let backend = Backend::on(gpu, false);
        let table = SyntheticTable::new(4000, Shape { dense: 8, levels: vec![5] }, 2, 0);
        let (data, rows) = (table.data(), Vec::from_iter(0..4000));
        let all = Rows { source: &table.source, roles: table.roles(), rows: &rows };
        let shard = |_| ShardDevice { backend: backend.clone(), half: Some(half), blocks: None };
        let mut shards = Vec::from_iter((0..12).map(shard));
        let mut answers = vec![[query(&data, LfrSettings::default(), 0)]; shards.len()];
        for pass in [RowPass::Forward, RowPass::Backward] {
            for (shard, queries) in shards.iter_mut().zip(&mut answers) {
                queries[0].totals_gradient.reconstruction = 1.0;
                shard.run(|blocks| blocks.pass(all, &data.mean, pass, queries)).unwrap();
                assert!(backend.gpu_bytes() <= half);
            }
        }
        let kept = shards.iter().filter(|shard| shard.blocks.is_some()).count();
        assert!((1..12).contains(&kept) && backend.gpu_bytes() > half / 2, "{kept}");
        let gradient = &answers[0][0].gradient;
        assert!(gradient.iter().any(|&slope| slope != 0.0));
        assert!(answers.iter().all(|[query]| query.gradient == *gradient));
        drop(shards);
        assert_eq!(backend.gpu_bytes(), 0);
    }
}
