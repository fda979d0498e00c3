//! Finds the adapters, and chooses among them.

use std::path::Path;
use std::sync::LazyLock;

use pollster::block_on;
use serde::Serialize;

use super::cards::{self, Card, NVIDIA};
use super::faults::TestFaults;
use super::host;
use crate::diagnostic::{Result, bail};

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

impl Adapter {
    pub(super) fn handle(&self) -> &'static wgpu::Adapter {
        &FOUND.handles[self.index]
    }
}

struct Found {
    /// The adapters that may be used, best first, and their cards.
    handles: Vec<wgpu::Adapter>,
    cards: Vec<Card>,
    missing_drivers: Vec<String>,
    /// What `CUDA_VISIBLE_DEVICES` hides, if anything.
    hidden: Option<String>,
}

static FOUND: LazyLock<Found> = LazyLock::new(|| {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    // DirectX would page rather than refuse an allocation, and streaming is faster than paging.
    descriptor.memory_budget_thresholds.for_resource_creation = cfg!(windows).then_some(95);
    let descriptor = descriptor.with_env();
    let backends = descriptor.backends;
    let mut handles = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    handles.retain(|adapter| {
        let flags = adapter.get_downlevel_capabilities().flags;
        flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    let root = Path::new("/");
    let card = |info: wgpu::AdapterInfo| Card {
        vendor: info.vendor,
        kind: info.device_type,
        api: info.backend,
        uuid: host::uuid(root, &info.device_pci_bus_id),
        bus: info.device_pci_bus_id,
    };
    let cards = Vec::from_iter(handles.iter().map(wgpu::Adapter::get_info).map(card));
    let list = std::env::var_os("CUDA_VISIBLE_DEVICES");
    let list = list.as_ref().map(|list| list.to_string_lossy());
    let visible = cards::visible(&cards, list.as_deref());

    let mut present = host::vendors(root);
    present.extend(TestFaults::from_environment().driverless_card.then_some(NVIDIA));
    let driven = Vec::from_iter(cards.iter().map(|card| card.vendor));
    let hidden = cards.len() - visible.len();
    Found {
        missing_drivers: host::missing_drivers(&present, &driven, list.as_deref()),
        hidden: list.filter(|_| hidden > 0).map(|list| {
            format!("CUDA_VISIBLE_DEVICES={list:?} hides {hidden} of this machine's adapters")
        }),
        handles: visible.iter().map(|&at| handles[at].clone()).collect(),
        cards: visible.iter().map(|&at| cards[at].clone()).collect(),
    }
});

/// The adapters that this process may use, best first: discrete cards, integrated ones, then software.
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
    FOUND.handles.iter().enumerate().map(describe).collect()
}

/// What to install for each make of card that is here without an adapter.
pub(crate) fn missing_drivers() -> &'static [String] {
    &FOUND.missing_drivers
}

/// Why some of this machine's cards are not among the [`adapters`].
pub fn unlisted_cards() -> Vec<String> {
    FOUND.missing_drivers.iter().chain(&FOUND.hidden).cloned().collect()
}

/// The adapter with this index or this text in its name, or else the best one.
pub(crate) fn choose_adapter(wanted: Option<&str>) -> Result<Adapter> {
    adapter_for_seat(wanted, 0)
}

/// As [`choose_adapter`], but where several will do, the workers on a host take turns by their seats.
pub(crate) fn adapter_for_seat(wanted: Option<&str>, seat: usize) -> Result<Adapter> {
    let found = adapters();
    if found.is_empty() {
        let reasons = unlisted_cards().join("; ");
        if !reasons.is_empty() {
            bail!(Device, "no GPU adapter was found: {reasons}; or use "[device = "cpu"]);
        }
        bail!(Device, "no GPU adapter was found. Install your card's Vulkan driver, or a "
            "software one (on Debian and Ubuntu: apt install mesa-vulkan-drivers libvulkan1), "
            "or use " [device = "cpu"]);
    }
    let wanted = wanted.unwrap_or_default();
    if let Some(adapter) = wanted.parse().ok().and_then(|index: usize| found.get(index)) {
        return Ok(adapter.clone());
    }
    // A lone digit is an index, though most names hold digits too.
    let is_digit = wanted.len() == 1 && wanted.parse::<usize>().is_ok();
    let is_named = |adapter: &&Adapter| {
        !is_digit && adapter.name.to_lowercase().contains(&wanted.to_lowercase())
    };
    let allowed = Vec::from_iter(found.iter().filter(is_named).map(|adapter| adapter.index));
    let Some(index) = cards::for_seat(&FOUND.cards, &allowed, seat) else {
        let list: Vec<_> = found.iter().map(|a| format!("{}: {}", a.index, a.name)).collect();
        bail!(Device, [adapter = wanted] " matches none of: " (list.join("; ")));
    };
    Ok(found[index].clone())
}
