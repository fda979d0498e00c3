//! Prices transports on a backend, for any number of threads at once.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::gpu::GpuTransport;
use super::select::BackendKind;
use super::{Backend, cpu, reference};
use crate::diagnostic::Result;
use crate::problem::transport::{Choices, Transport};
use crate::simd::level;

pub(crate) struct TransportBackend {
    backend: Backend,
    /// The threads take turns at it, and do their own work while another has it.
    gpu: Option<Mutex<GpuTransport>>,
}

impl Backend {
    pub fn transports(&self) -> Result<TransportBackend> {
        let gpu = match &self.kind {
            BackendKind::Gpu(gpu) => Some(GpuTransport::new(gpu)?.into()),
            _ => None,
        };
        Ok(TransportBackend { backend: self.clone(), gpu })
    }
}

impl TransportBackend {
    /// How many transports a caller should gather. A card needs many, and a core its cache.
    pub fn at_once(&self) -> usize {
        if self.gpu.is_some() { 32 } else { 1 }
    }

    /// An answer does not depend on what else is asked with it.
    pub fn choices(&self, transports: &[Transport]) -> Result<Vec<Vec<Choices>>> {
        self.backend.timed(|| match (&self.gpu, &self.backend.kind) {
            (Some(gpu), _) => {
                gpu.lock().unwrap_or_else(PoisonError::into_inner).choices(transports)
            }
            (_, BackendKind::Reference) => Ok(transports.iter().map(reference::choices).collect()),
            // Most calls have one large transport, and their callers already fill the cores.
            _ => Ok((transports.par_iter().with_min_len(2))
                .map(|transport| cpu::choices(level(), transport))
                .collect()),
        })
    }
}
