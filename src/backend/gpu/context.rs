//! Opens one shared device on each adapter.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use pollster::block_on;

use super::adapters::{Adapter, choose_adapter};
use super::faults::TestFaults;
use super::kernels::{self, Shader};
use crate::diagnostic::{Diagnostic, Error, ErrorKind, Result, error, message};

pub(crate) struct GpuContext {
    pub adapter: Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub kind: wgpu::DeviceType,
    pub bindings: wgpu::BindGroupLayout,
    pub faults: TestFaults,
    /// The bytes that all sessions hold on it.
    pub held: AtomicU64,
    pipelines: Mutex<HashMap<Shader, wgpu::ComputePipeline>>,
    /// Why the device can no longer be used.
    lost: Arc<OnceLock<String>>,
}

/// How long to wait for a device. A submission is planned to take a fraction of a second, and takes
/// some tens of seconds on a software adapter.
const PATIENCE: Duration = Duration::from_secs(300);

/// Creating devices from several threads at once crashes some drivers.
static OPENING: Mutex<()> = Mutex::new(());

static OPEN: Mutex<Vec<Arc<GpuContext>>> = Mutex::new(Vec::new());

/// A file name and the WGSL of each variant that the process's devices have compiled.
pub fn compiled_shaders() -> Vec<(String, String)> {
    let of_context = |context: &Arc<GpuContext>| {
        let pipelines = context.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        Vec::from_iter(pipelines.keys().map(|shader| (shader.file_name(), shader.source())))
    };
    OPEN.lock().unwrap_or_else(PoisonError::into_inner).iter().flat_map(of_context).collect()
}

/// Has the best adapter's driver compile one of those, as it would for a fit.
pub fn compile_shader(source: &str) -> Result<()> {
    let context = GpuContext::shared(&choose_adapter(None)?)?;
    let compile = || kernels::compile_source(&context.device, &context.bindings, "file", source);
    context.guarded(|| Ok(compile())).map(drop)
}

impl GpuContext {
    /// The process's one device on this adapter; a lost one is replaced.
    pub fn shared(adapter: &Adapter) -> Result<Arc<Self>> {
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|context| context.lost.get().is_none());
        if let Some(context) = open.iter().find(|context| context.adapter.index == adapter.index) {
            return Ok(context.clone());
        }
        let limits = adapter.handle().limits();
        let context = Self::open(adapter, limits, TestFaults::from_environment())?;
        open.push(context.clone());
        Ok(context)
    }

    pub fn open(adapter: &Adapter, limits: wgpu::Limits, faults: TestFaults) -> Result<Arc<Self>> {
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = adapter.handle();
        let descriptor = wgpu::DeviceDescriptor {
            required_features: handle.features() & wgpu::Features::TIMESTAMP_QUERY,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = block_on(handle.request_device(&descriptor)).map_err(|error| {
            error!(Device, "cannot open " (adapter.name) ": {error}; try " [device = "cpu"])
        })?;
        let lost = Arc::new(OnceLock::new());
        let (on_loss, on_error) = (lost.clone(), lost.clone());
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| format!("{reason:?} {message}").trim().to_lowercase());
        });
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        Ok(Arc::new(Self {
            adapter: adapter.clone(),
            bindings: kernels::bind_group_layout(&device),
            device,
            queue,
            limits,
            kind: handle.get_info().device_type,
            faults,
            held: AtomicU64::new(0),
            pipelines: Mutex::default(),
            lost,
        }))
    }

    /// Compiles a kernel on first use. Call it inside [`Self::guarded`].
    pub fn pipeline(&self, shader: &Shader) -> wgpu::ComputePipeline {
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        let compile = || kernels::compile(&self.device, &self.bindings, shader);
        pipelines.entry(shader.clone()).or_insert_with(compile).clone()
    }

    pub fn fault(&self, what: impl Into<Diagnostic>) -> Error {
        Error::new(
            ErrorKind::Device,
            message!("the GPU (" (self.adapter.name) ") ").then(what.into()),
        )
    }

    /// Runs `work`, turning wgpu's errors, its panics and a lost device into an [`Error`].
    pub fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let [outer, middle, inner] =
                [Validation, Internal, OutOfMemory].map(|kind| self.device.push_error_scope(kind));
            let result = work();
            let errors = [inner, middle, outer].map(|scope| block_on(scope.pop()));
            let first = errors.into_iter().flatten().next();
            if first.is_some() || result.is_err() {
                // The loss of a device is only announced during a poll.
                let _ = self.wait(None);
            }
            (result, first)
        }))
        .ok();
        match (outcome, self.lost.get()) {
            (_, Some(reason)) => Err(self.fault(format!("was lost ({reason})"))),
            (Some((result, None)), None) => result,
            (Some((_, Some(wgpu::Error::OutOfMemory { .. }))), None) => {
                Err(self.fault(message!("ran out of memory; try a lower "[gpu_memory])))
            }
            (Some((_, Some(error))), None) => Err(self.fault(format!("failed: {error}"))),
            (None, None) => {
                self.lost.get_or_init(|| "the driver failed".to_owned());
                Err(self.fault("was lost (the driver failed)"))
            }
        }
    }

    pub fn wait(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let timeout = if self.lost.get().is_some() { Duration::ZERO } else { PATIENCE };
        let wait = wgpu::PollType::Wait { submission_index: submission, timeout: Some(timeout) };
        let status = self.device.poll(wait);
        if matches!(status, Err(wgpu::PollError::Timeout)) {
            self.lost.get_or_init(|| format!("no answer for {} s", PATIENCE.as_secs()));
        }
        status.map(drop).map_err(|error| self.fault(format!("did not finish: {error}")))
    }

    /// Maps the first `bytes` of a buffer, once `submission`, or else all submitted work, is done.
    pub fn map(
        &self,
        buffer: &wgpu::Buffer,
        mode: wgpu::MapMode,
        bytes: u64,
        submission: Option<wgpu::SubmissionIndex>,
    ) -> Result<()> {
        let (sender, receiver) = futures_intrusive::channel::shared::oneshot_channel();
        buffer.map_async(mode, ..bytes, move |mapped| {
            let _ = sender.send(mapped);
        });
        self.wait(submission)?;
        block_on(receiver.receive()).and_then(Result::ok).ok_or_else(|| self.unmappable())
    }

    pub fn unmappable(&self) -> Error {
        self.fault("did not hand back a buffer")
    }

    /// Waits for all submitted work, then shows `read` the first `bytes` of a mappable buffer.
    pub fn read<T>(
        &self,
        buffer: &wgpu::Buffer,
        bytes: u64,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.map(buffer, wgpu::MapMode::Read, bytes, None)?;
        let value = read(&buffer.get_mapped_range(..bytes).map_err(|_| self.unmappable())?);
        buffer.unmap();
        Ok(value)
    }

    pub fn buffer(&self, bytes: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let size = bytes.max(16).next_multiple_of(16);
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    /// A buffer that results can be copied to and then [read](Self::read) from.
    pub fn readback(&self, bytes: u64) -> wgpu::Buffer {
        self.buffer(bytes, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)
    }
}
