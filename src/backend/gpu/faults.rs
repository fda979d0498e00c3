//! Faults that tests inject. A release build has no way to switch them on.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TestFaults {
    /// The device is destroyed before this pass, counted from 0.
    pub lose_device: Option<u64>,
    /// This pass's last dispatch is left out.
    pub drop_dispatch: Option<u64>,
    /// Allocations fail once a session holds this many bytes.
    pub memory: Option<u64>,
    /// A software adapter passes for a card that is worth using, so that `auto` takes it.
    pub pose_as_hardware: bool,
    /// The machine seems to have a card of NVIDIA's, whether or not it has an adapter.
    pub driverless_card: bool,
}

impl TestFaults {
    /// In debug builds, reads a list such as `lose-device=40,pose-as-hardware` from
    /// `FAIRMETRIC_TEST_FAULTS`, so that tests can follow a fault through the whole program.
    pub fn from_environment() -> Self {
        let mut faults = Self::default();
        if !cfg!(debug_assertions) {
            return faults;
        }
        for fault in std::env::var("FAIRMETRIC_TEST_FAULTS").unwrap_or_default().split(',') {
            let (name, value) = fault.split_once('=').unwrap_or((fault, ""));
            match name {
                "lose-device" => faults.lose_device = value.parse().ok(),
                "drop-dispatch" => faults.drop_dispatch = value.parse().ok(),
                "memory" => faults.memory = value.parse().ok(),
                "pose-as-hardware" => faults.pose_as_hardware = true,
                "driverless-card" => faults.driverless_card = true,
                _ => {}
            }
        }
        faults
    }
}
