//! Finds adapters and opens one shared device on each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use pollster::block_on;
use serde::Serialize;

use super::faults::TestFaults;
use super::kernels::{self, Shader};
use crate::diagnostic::{Diagnostic, Error, ErrorKind, Result, bail, error, message};

/// A graphics adapter that can run the shaders.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// Its place in [`adapters`], which also selects it.
    pub index: usize,
    /// Its name, any part of which also selects it.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub api: String,
    /// The driver's name and version.
    pub driver: String,
    /// Whether it only emulates a GPU on the CPU.
    pub software: bool,
}

/// The adapters on this machine, best first: discrete cards, integrated ones, then software.
pub fn adapters() -> Vec<Adapter> {
    let describe = |(index, adapter): (usize, &wgpu::Adapter)| {
        let info = adapter.get_info();
        Adapter {
            index,
            software: info.device_type == wgpu::DeviceType::Cpu
                && !TestFaults::from_environment().pose_as_hardware,
            api: info.backend.to_string(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            name: info.name,
        }
    };
    all_adapters().iter().enumerate().map(describe).collect()
}

fn all_adapters() -> &'static [wgpu::Adapter] {
    static ADAPTERS: OnceLock<Vec<wgpu::Adapter>> = OnceLock::new();
    ADAPTERS.get_or_init(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        // DirectX would page rather than refuse an allocation, and streaming is faster than paging.
        descriptor.memory_budget_thresholds.for_resource_creation = cfg!(windows).then_some(95);
        let descriptor = descriptor.with_env();
        let backends = descriptor.backends;
        let mut found = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
        found.retain(|adapter| {
            let flags = adapter.get_downlevel_capabilities().flags;
            flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        found.sort_by_key(|adapter| match adapter.get_info().device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::Cpu => 3,
            _ => 2,
        });
        found
    })
}

/// The adapter with this index or this text in its name, or else the best one.
pub(crate) fn choose_adapter(wanted: Option<&str>) -> Result<Adapter> {
    let found = adapters();
    let Some(best) = found.first() else {
        bail!(Device, "no GPU adapter was found. Install your card's Vulkan driver, or a "
            "software one (on Debian and Ubuntu: apt install mesa-vulkan-drivers libvulkan1), "
            "or use " [device = "cpu"]);
    };
    let Some(wanted) = wanted else { return Ok(best.clone()) };
    let by_index = wanted.parse().ok().and_then(|index: usize| found.get(index));
    // A lone digit is an index, though most names hold digits too.
    let is_digit = wanted.len() == 1 && wanted.parse::<usize>().is_ok();
    let by_name = |adapter: &&Adapter| {
        !is_digit && adapter.name.to_lowercase().contains(&wanted.to_lowercase())
    };
    by_index.or_else(|| found.iter().find(by_name)).cloned().ok_or_else(|| {
        let list: Vec<_> = found.iter().map(|a| format!("{}: {}", a.index, a.name)).collect();
        error!(Device, [adapter = wanted] " matches none of: " (list.join("; ")))
    })
}

pub(crate) struct GpuContext {
    pub adapter: Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub kind: wgpu::DeviceType,
    pub bindings: wgpu::BindGroupLayout,
    pub faults: TestFaults,
    pipelines: Mutex<HashMap<Shader, wgpu::ComputePipeline>>,
    /// Why the device can no longer be used.
    lost: Arc<OnceLock<String>>,
}

/// How long to wait for a device. A submission is planned to take a fraction of a second, and takes
/// some tens of seconds on a software adapter.
const PATIENCE: Duration = Duration::from_secs(300);

/// Creating devices from several threads at once crashes some drivers.
static OPENING: Mutex<()> = Mutex::new(());

impl GpuContext {
    /// The process's one device on this adapter; a lost one is replaced.
    pub fn shared(adapter: &Adapter) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<GpuContext>>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|context| context.lost.get().is_none());
        if let Some(context) = open.iter().find(|context| context.adapter.index == adapter.index) {
            return Ok(context.clone());
        }
        let limits = all_adapters()[adapter.index].limits();
        let context = Self::open(adapter, limits, TestFaults::from_environment())?;
        open.push(context.clone());
        Ok(context)
    }

    pub fn open(adapter: &Adapter, limits: wgpu::Limits, faults: TestFaults) -> Result<Arc<Self>> {
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = &all_adapters()[adapter.index];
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
