//! The devices that a case is timed on.

use fairmetric::{Device, DeviceInfo, Placement, RunOptions};

/// The device that the flags name, or else the CPU and each adapter. Unasked, a software adapter and
/// the reference get only the cases that suit them.
pub fn devices(flags: &Placement, suits_software: bool, suits_reference: bool) -> Vec<RunOptions> {
    let on = |device| RunOptions::from(flags.clone()).device(device);
    if flags.device != Device::Auto {
        return vec![on(flags.device)];
    }
    let mut devices = vec![on(Device::Cpu)];
    if flags.adapter.is_some() {
        devices.push(on(Device::Gpu));
    } else {
        for adapter in fairmetric::adapters() {
            if !adapter.software || suits_software {
                devices.push(on(Device::Gpu).adapter(adapter.index.to_string()));
            }
        }
    }
    devices.extend(suits_reference.then(|| on(Device::Reference)));
    devices
}

pub fn name(device: &DeviceInfo) -> String {
    let note = if device.software { " [software: not GPU speed]" } else { "" };
    format!("{}{note}", device.name)
}
