//! What Linux says of its cards, with or without a Vulkan driver. Other systems lack these files.

use std::fs;
use std::path::Path;

use super::cards::NVIDIA;

const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;

/// The UUID of NVIDIA's card on this bus. `root` is that of the file system.
pub(super) fn uuid(root: &Path, bus: &str) -> Option<String> {
    let facts = root.join("proc/driver/nvidia/gpus").join(bus).join("information");
    let facts = fs::read_to_string(facts).ok()?;
    Some(facts.lines().find_map(|line| line.strip_prefix("GPU UUID:"))?.trim().to_owned())
}

/// The vendors of the cards that have a device file. A container's sysfs also lists the host's
/// other cards, which no driver would let it use.
pub(super) fn vendors(root: &Path) -> Vec<u32> {
    let numbered = |folder: &str, prefix: &'static str| {
        let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names
            .filter(move |name| name.strip_prefix(prefix).is_some_and(|n| n.parse::<u32>().is_ok()))
    };
    let vendor_of = |node: String| {
        let vendor = root.join("sys/class/drm").join(node).join("device/vendor");
        u32::from_str_radix(fs::read_to_string(vendor).ok()?.trim().strip_prefix("0x")?, 16).ok()
    };
    let mut vendors = Vec::from_iter(numbered("dev/dri", "renderD").filter_map(vendor_of));
    vendors.extend(numbered("dev", "nvidia").map(|_| NVIDIA));
    vendors.sort_unstable();
    vendors.dedup();
    vendors
}

/// What to install for each of the `present` vendors that is not among those with an adapter. `list` is
/// `CUDA_VISIBLE_DEVICES`: if it hides all of NVIDIA's cards, nobody wants their driver.
pub(super) fn missing_drivers(present: &[u32], driven: &[u32], list: Option<&str>) -> Vec<String> {
    const MESA: &str = "On Debian and Ubuntu, install mesa-vulkan-drivers and libvulkan1, and join \
        the group that owns /dev/dri/renderD*";
    const OWN: &str = "Install libvulkan1, libegl1 and libxext6, with nvidia-vulkan-icd on Debian or \
        your driver's libnvidia-gl on Ubuntu. A container needs only the first three, and must start \
        with NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics";
    let names_a_card = |list: &str| {
        list.starts_with("GPU-") || list.starts_with(|first: char| first.is_ascii_digit())
    };
    let advice = |vendor: &u32| {
        let (name, advice) = match *vendor {
            NVIDIA if list.map(str::trim).is_none_or(names_a_card) => ("NVIDIA", OWN),
            AMD => ("AMD", MESA),
            INTEL => ("Intel", MESA),
            _ => return None,
        };
        Some(format!(
            "this machine has an {name} GPU, but no working Vulkan driver for it. {advice}"
        ))
    };
    present.iter().filter(|vendor| !driven.contains(vendor)).filter_map(advice).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn only_cards_with_a_device_file_count() {
        assert!(vendors(machine(&[]).path()).is_empty());
        let of_the_host = [
            ("sys/class/drm/renderD128/device/vendor", "0x8086\n"),
            ("sys/class/drm/renderD129/device/vendor", "0x1002\n"),
            ("sys/class/drm/renderD130/device/vendor", "unknown"),
            ("dev/nvidiactl", ""),
            ("dev/nvidia-uvm", ""),
        ];
        assert!(vendors(machine(&of_the_host).path()).is_empty());
        let given = ["dev/dri/renderD129", "dev/dri/renderD130", "dev/nvidia3", "dev/nvidia12"];
        let container = machine(&[&of_the_host[..], &given.map(|path| (path, ""))].concat());
        assert_eq!(vendors(container.path()), [AMD, NVIDIA]);
    }

    #[test]
    fn advice_is_for_the_wanted_cards_that_lack_an_adapter() {
        let virtual_display = 0x1af4;
        let present = [AMD, NVIDIA, virtual_display];
        let [amd, nvidia] = &missing_drivers(&present, &[], None)[..] else {
            panic!("two lack one")
        };
        assert!(amd.contains("AMD") && amd.contains("mesa-vulkan-drivers"));
        assert!(nvidia.contains("NVIDIA_DRIVER_CAPABILITIES") && !nvidia.contains("mesa"));
        for (list, count) in [("1", 1), ("GPU-ab", 1), ("", 0), ("-1", 0)] {
            assert_eq!(missing_drivers(&present, &[AMD], Some(list)).len(), count, "{list}");
        }
        assert!(missing_drivers(&present, &[NVIDIA, AMD], None).is_empty());
    }

    #[test]
    fn a_uuid_is_found_by_its_bus() {
        let facts = "Model: \t\t NVIDIA L4\nGPU UUID: \t GPU-0a1b-2c3d\nBus Type: \t PCIe\n";
        let root = machine(&[("proc/driver/nvidia/gpus/0000:3b:00.0/information", facts)]);
        assert_eq!(uuid(root.path(), "0000:3b:00.0").as_deref(), Some("GPU-0a1b-2c3d"));
        assert_eq!(uuid(root.path(), "0000:af:00.0"), None);
    }
}
