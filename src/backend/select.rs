//! Chooses a backend, and falls back to the CPU when an automatically chosen GPU fails.

use serde::Serialize;

use super::cpu::{self, CpuLfr, CpuTriplets};
use super::gpu::{Context, Gpu, GpuLfr, GpuTriplets, adapters, choose_adapter};
use super::reference::{ReferenceLfr, ReferenceTriplets};
use super::{LfrBackend, TripletBackend};
use crate::problem::lfr::LfrData;
use crate::problem::triplets::{TripletData, Workload};
use crate::problem::variant::{Variant, choice};
use crate::{Error, ErrorKind, Result};

choice! {
    /// Where the sums over rows and triplets are computed.
    Device {
        /// A hardware GPU if the job is large enough to gain from it, else the CPU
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
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Never [`Device::Auto`].
    pub backend: Device,
    /// The adapter, or the instruction set and thread count.
    pub name: String,
    /// Whether it is a GPU emulated on the CPU.
    pub software: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub device: Device,
    pub adapter: Option<String>,
    pub gpu_memory: Option<u64>,
}

/// Multiply-adds per evaluation and CPU thread, some 4 ms' worth. Below it, opening a device and
/// two round trips an evaluation cost more than a GPU can save.
const WORTH_A_GPU: f64 = 5e7;

#[derive(Clone)]
pub(crate) struct Backend {
    kind: Kind,
    may_fall_back: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
enum Kind {
    Gpu(Gpu),
    Cpu,
    Reference,
}

impl Backend {
    /// `work` is the job's multiply-adds per evaluation.
    pub fn choose(placement: &Placement, work: f64) -> Result<Self> {
        let automatic = placement.device == Device::Auto;
        let mut backend = Self { kind: Kind::Cpu, may_fall_back: automatic, warnings: Vec::new() };
        let wanted = placement.adapter.as_deref();
        let large = work >= WORTH_A_GPU * rayon::current_num_threads() as f64;
        if wanted.is_some() && matches!(placement.device, Device::Cpu | Device::Reference) {
            backend.warnings.push(format!("--device {} uses no --adapter", placement.device));
        }
        let adapter = match placement.device {
            Device::Cpu => None,
            Device::Reference => return Ok(Self { kind: Kind::Reference, ..backend }),
            Device::Gpu => Some(choose_adapter(wanted)?),
            Device::Auto if wanted.is_some() => {
                let adapter = choose_adapter(wanted)?;
                if adapter.software {
                    backend.warnings.push(format!(
                        "{} is a software adapter, so the faster CPU backend was used; \
                         --device gpu runs on it",
                        adapter.name
                    ));
                }
                Some(adapter).filter(|adapter| !adapter.software)
            }
            Device::Auto if large => adapters().into_iter().find(|adapter| !adapter.software),
            Device::Auto => None,
        };
        match adapter.as_ref().map(Context::shared) {
            Some(Ok(context)) => {
                backend.kind = Kind::Gpu(Gpu { context, memory: placement.gpu_memory })
            }
            Some(Err(error)) => backend.recover(error)?,
            None => {}
        }
        Ok(backend)
    }

    #[cfg(test)]
    pub fn on(gpu: Gpu, may_fall_back: bool) -> Self {
        Self { kind: Kind::Gpu(gpu), may_fall_back, warnings: Vec::new() }
    }

    /// Moves to the CPU if `error` is a GPU's fault and the user left the choice to us.
    pub fn recover(&mut self, error: Error) -> Result<()> {
        if !self.may_fall_back || error.kind() != ErrorKind::Device {
            return Err(error);
        }
        let message = error.to_string();
        let cause = message.split("; ").next().unwrap_or_default();
        self.warnings.push(format!("{cause}; the fit went on on the CPU"));
        (self.kind, self.may_fall_back) = (Kind::Cpu, false);
        Ok(())
    }

    pub fn info(&self) -> DeviceInfo {
        let (backend, name, software) = match &self.kind {
            Kind::Gpu(Gpu { context, .. }) => {
                (Device::Gpu, context.adapter.name.clone(), context.adapter.software)
            }
            Kind::Cpu => (Device::Cpu, cpu::description(), false),
            Kind::Reference => (Device::Reference, "plain f64".to_owned(), false),
        };
        DeviceInfo { backend, name, software }
    }

    pub fn lfr<'a>(
        &self,
        data: &'a LfrData<'a>,
        variant: Variant,
    ) -> Result<Box<dyn LfrBackend + 'a>> {
        Ok(match &self.kind {
            Kind::Gpu(gpu) => Box::new(GpuLfr::new(gpu, data, variant)?),
            Kind::Cpu => Box::new(CpuLfr::new(data, variant)),
            Kind::Reference => Box::new(ReferenceLfr { data, variant }),
        })
    }

    pub fn triplets<'a>(
        &self,
        data: &'a TripletData,
        workload: Workload,
    ) -> Result<Box<dyn TripletBackend + 'a>> {
        Ok(match &self.kind {
            Kind::Gpu(gpu) => Box::new(GpuTriplets::new(gpu, data, workload)?),
            Kind::Cpu => Box::new(CpuTriplets::new(data)),
            Kind::Reference => Box::new(ReferenceTriplets::new(data)),
        })
    }
}
