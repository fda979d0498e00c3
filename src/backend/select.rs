//! Chooses a backend, and falls back to the CPU when an automatically chosen GPU fails.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::clock::{Clock, Timed};
use super::cpu::{self, CpuComparisons, CpuLfr, CpuRetrieval};
use super::gpu::{self, Gpu, GpuComparisons, GpuContext, GpuLfr, GpuNeighbours, GpuRetrieval};
use super::reference::{self, ReferenceComparisons, ReferenceLfr, ReferenceRetrieval};
use super::strips::Strips;
use super::{ComparisonBackend, LfrBackend, NeighbourSearch, RetrievalBackend};
use crate::diagnostic::{Error, ErrorKind, Notices, Result, message};
use crate::options::{choice, options};
use crate::problem::comparisons::{Comparisons, Workload};
use crate::problem::lfr::LfrData;
use crate::problem::neighbours::Neighbourhood;

choice! {
    /// Where the sums over rows and comparisons are computed.
    Device {
        /// For a long job, a hardware GPU if a short trial finds it faster; else the CPU
        #[default]
        Auto = "auto",
        /// The shaders, on the best adapter, even a software one
        Gpu = "gpu",
        /// SIMD kernels on all cores
        Cpu = "cpu",
        /// Plain f64 loops: slow, and what the others are checked against
        Reference = "reference",
    }
}

/// The device that a fit ended on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Never [`Device::Auto`].
    pub backend: Device,
    /// The adapter, or the instruction set and thread count.
    pub name: String,
    /// Whether it is a GPU emulated on the CPU.
    pub software: bool,
}

options! {
    /// Where a job's sums are computed.
    #[derive(Serialize)]
    #[command(next_help_heading = "Running")]
    pub struct Placement {
        /// Where the sums are computed.
        #[arg(long, global = true, default_value_t)]
        device: Device,
        /// A GPU's index or part of its name, as `fairmetric devices` lists them.
        #[arg(long, global = true, value_name = "NAME_OR_INDEX")]
        adapter: Option<String>,
        /// The most GPU memory to use, such as 2G. Rows that do not fit stream through.
        #[arg(long, global = true, value_name = "SIZE", value_parser = crate::options::units::bytes)]
        gpu_memory: Option<u64>,
    }
    internal {
        /// What the job's passes add their time to.
        clock: Clock,
    }
}

/// Multiply-adds that a CPU thread does in a second, softmax and look-ups included.
const CPU_RATE: f64 = 1.25e10;
/// In a shorter fit, opening a device and trying it would cost more than it can save.
const WORTH_A_TRIAL: f64 = 2.0;
/// The CPU's time is in proportion to the rows, so it is tried on about so many seconds' worth.
const CPU_TRIAL: f64 = 0.05;
/// A GPU must be so many times as fast, so that a near tie does not fall either way from run to run.
const CLEAR_LEAD: f64 = 1.25;

/// The size of a fit, as far as it can be told beforehand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    /// Multiply-adds per evaluation.
    pub work: f64,
    pub evaluations: usize,
}

/// The least time of two calls, after one that compiles the shaders and warms the caches.
pub(crate) fn time_of(mut evaluate: impl FnMut() -> Result<()>) -> Result<Duration> {
    let mut timed = || {
        let start = Instant::now();
        evaluate().map(|()| start.elapsed())
    };
    timed()?;
    Ok(timed()?.min(timed()?))
}

#[derive(Clone)]
pub(crate) struct Backend {
    pub(super) kind: BackendKind,
    pub clock: Clock,
    may_fall_back: bool,
    /// What a trial found, and why a device was not used.
    pub notices: Notices,
}

#[derive(Clone)]
pub(super) enum BackendKind {
    Gpu(Gpu),
    Cpu,
    Reference,
}

impl Backend {
    fn new(kind: BackendKind, may_fall_back: bool) -> Self {
        Self { kind, clock: Clock::default(), may_fall_back, notices: Notices::default() }
    }

    /// As [`Self::named`], but `auto` tries a hardware GPU if the fit is long. `trial` gives the time
    /// of one evaluation on a backend, as estimated from one in so many of the rows.
    pub fn choose(
        placement: &Placement,
        effort: Effort,
        trial: impl Fn(&Self, usize) -> Result<Duration>,
    ) -> Result<Self> {
        let mut cpu = Self::named(placement)?;
        let seconds = effort.work / (CPU_RATE * rayon::current_num_threads() as f64);
        let is_open = placement.device == Device::Auto && placement.adapter.is_none();
        let is_long = seconds * effort.evaluations as f64 >= WORTH_A_TRIAL;
        if !(is_open && is_long) {
            return Ok(cpu);
        }
        gpu::missing_drivers().iter().for_each(|advice| cpu.notices.push(advice.as_str()));
        let card = gpu::adapters().into_iter().find(|adapter| !adapter.software);
        let Some(card) = card else { return Ok(cpu) };
        let tried = GpuContext::shared(&card).and_then(|context| {
            let kind = BackendKind::Gpu(Gpu { context, memory: placement.gpu_memory });
            let gpu = Self { kind, ..cpu.clone() };
            Ok((trial(&gpu, 1)?.as_secs_f64(), gpu))
        });
        let (on_gpu, gpu) = match tried {
            Ok(tried) => tried,
            Err(error) => return cpu.recover(error).map(|()| cpu),
        };
        let thinning = ((seconds / CPU_TRIAL) as usize).max(1);
        let on_cpu = trial(&cpu, thinning)?.as_secs_f64();
        let mut chosen = if CLEAR_LEAD * on_gpu <= on_cpu { gpu } else { cpu };
        let [on_gpu, on_cpu] = [on_gpu, on_cpu].map(|seconds| 1e3 * seconds);
        let verdict = message!("an evaluation took {on_gpu:.1} ms on " (card.name)
            " and {on_cpu:.1} ms on the CPU; to make the same choice every time, and so the "
            "same model, use " [device = chosen.info().backend]);
        chosen.notices.push(verdict);
        Ok(chosen)
    }

    /// The device that the user named. `auto` is the CPU, unless an adapter is named too.
    pub fn named(placement: &Placement) -> Result<Self> {
        let mut backend = Self::new(BackendKind::Cpu, placement.device == Device::Auto);
        backend.clock = placement.clock.clone();
        let wanted = placement.adapter.as_deref();
        if wanted.is_some() && matches!(placement.device, Device::Cpu | Device::Reference) {
            backend.notices.warn(message!([device = placement.device] " uses no " [adapter]));
        }
        let adapter = match placement.device {
            Device::Reference => return Ok(Self { kind: BackendKind::Reference, ..backend }),
            Device::Cpu => return Ok(backend),
            Device::Auto if wanted.is_none() => return Ok(backend),
            Device::Auto | Device::Gpu => gpu::choose_adapter(wanted)?,
        };
        if adapter.software && placement.device == Device::Auto {
            backend.notices.warn(message!((adapter.name) " is a software adapter, so "
                "the faster CPU backend was used; " [device = "gpu"] " runs on it"));
            return Ok(backend);
        }
        if adapter.software && wanted.is_none() {
            gpu::unlisted_cards().into_iter().for_each(|reason| backend.notices.push(reason));
        }
        let memory = placement.gpu_memory;
        match GpuContext::shared(&adapter) {
            Ok(context) => backend.kind = BackendKind::Gpu(Gpu { context, memory }),
            Err(error) => backend.recover(error)?,
        }
        Ok(backend)
    }

    #[cfg(test)]
    pub fn on(gpu: Gpu, may_fall_back: bool) -> Self {
        Self::new(BackendKind::Gpu(gpu), may_fall_back)
    }

    /// Runs a pass, whose time counts towards the fit's `backend_share`.
    pub fn timed<T>(&self, pass: impl FnOnce() -> T) -> T {
        self.clock.time(pass)
    }

    /// The same backend, for passes that are no part of a job.
    pub fn off_the_clock(&self) -> Self {
        Self { clock: Clock::default(), ..self.clone() }
    }

    fn watch<B>(&self, passes: B) -> Box<Timed<B>> {
        Box::new(Timed(passes, self.clock.clone()))
    }

    /// Runs `work`. If a GPU that the user did not ask for fails, runs it again on the CPU.
    pub fn retrying<T>(&mut self, mut work: impl FnMut(&mut Backend) -> Result<T>) -> Result<T> {
        loop {
            match work(self) {
                Ok(value) => return Ok(value),
                Err(error) => self.recover(error)?,
            }
        }
    }

    /// Moves to the CPU if `error` is a GPU's fault and the user left the choice to us.
    fn recover(&mut self, error: Error) -> Result<()> {
        if !self.may_fall_back || error.kind() != ErrorKind::Device {
            return Err(error);
        }
        let message = error.to_string();
        let cause = message.split("; ").next().unwrap_or_default();
        self.notices.warn(format!("{cause}; the fit went on on the CPU"));
        (self.kind, self.may_fall_back) = (BackendKind::Cpu, false);
        Ok(())
    }

    /// The bytes that this job and any others of the process hold on its GPU.
    pub fn gpu_bytes(&self) -> u64 {
        match &self.kind {
            BackendKind::Gpu(gpu) => gpu.context.held.load(Ordering::Relaxed),
            _ => 0,
        }
    }

    pub fn info(&self) -> DeviceInfo {
        let (backend, name, software) = match &self.kind {
            BackendKind::Gpu(Gpu { context, .. }) => {
                (Device::Gpu, context.adapter.name.clone(), context.adapter.software)
            }
            BackendKind::Cpu => (Device::Cpu, cpu::cpu_description(), false),
            BackendKind::Reference => (Device::Reference, "plain f64".to_owned(), false),
        };
        DeviceInfo { backend, name, software }
    }

    pub fn lfr<'a>(&self, data: &'a LfrData<'a>) -> Result<Box<dyn LfrBackend + 'a>> {
        Ok(match &self.kind {
            BackendKind::Gpu(gpu) => self.watch(GpuLfr::new(gpu, data)?),
            BackendKind::Cpu => self.watch(CpuLfr::new(data)),
            BackendKind::Reference => self.watch(ReferenceLfr(data)),
        })
    }

    /// Passes that hold a copy of the rows and nothing more. The reference's cannot.
    pub fn detached(&self, data: &LfrData<'_>) -> Result<Option<Box<dyn LfrBackend>>> {
        Ok(match &self.kind {
            BackendKind::Gpu(gpu) => Some(self.watch(GpuLfr::new(gpu, data)?)),
            BackendKind::Cpu => Some(self.watch(CpuLfr::new(data).keeping_nothing())),
            BackendKind::Reference => None,
        })
    }

    pub fn neighbours<'a>(&self, among: Neighbourhood<'a>) -> Result<NeighbourSearch<'a>> {
        Ok(match &self.kind {
            BackendKind::Gpu(gpu) => {
                let mut search = GpuNeighbours::new(gpu, Strips::new(among))?;
                Box::new(move |queries| search.nearest(queries))
            }
            BackendKind::Cpu => {
                let strips = Strips::new(among);
                Box::new(move |queries| Ok(cpu::nearest(&strips, queries)))
            }
            BackendKind::Reference => Box::new(move |rows| Ok(reference::nearest(&among, rows))),
        })
    }

    pub fn retrieval(&self) -> Result<Box<dyn RetrievalBackend>> {
        Ok(match &self.kind {
            BackendKind::Gpu(gpu) => self.watch(GpuRetrieval::new(gpu)?),
            BackendKind::Cpu => self.watch(CpuRetrieval::new(crate::simd::level())),
            BackendKind::Reference => self.watch(ReferenceRetrieval),
        })
    }

    pub fn comparisons<'a>(
        &self,
        data: &'a Comparisons,
        workload: Workload,
    ) -> Result<Box<dyn ComparisonBackend + 'a>> {
        Ok(match &self.kind {
            BackendKind::Gpu(gpu) => self.watch(GpuComparisons::new(gpu, data, workload)?),
            BackendKind::Cpu => self.watch(CpuComparisons::new(data, workload)),
            BackendKind::Reference => self.watch(ReferenceComparisons::new(data)),
        })
    }
}
