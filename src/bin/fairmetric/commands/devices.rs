//! `fairmetric devices`

use serde_json::json;

use crate::console::Console;
use crate::failure::Outcome;
use crate::summary::table;

pub fn run(console: &Console) -> Outcome {
    let (cpu, adapters) = (fairmetric::cpu_description(), fairmetric::adapters());
    console.result(
        || json!({ "cpu": cpu, "adapters": adapters }),
        || {
            let mut rows = vec![vec!["--device cpu".to_owned(), cpu.clone(), String::new()]];
            rows.extend(adapters.iter().map(|adapter| {
                let note = if adapter.software { "; software: for checks, not speed" } else { "" };
                let flags = format!("--device gpu --adapter {}", adapter.index);
                vec![
                    flags,
                    adapter.name.clone(),
                    format!("{}, {}{note}", adapter.api, adapter.driver),
                ]
            }));
            let auto = if adapters.iter().any(|adapter| !adapter.software) {
                "takes the first hardware GPU for large jobs, and the CPU for small ones"
            } else {
                "takes the CPU, since no hardware GPU was found"
            };
            format!("{}\n--device auto {auto}.\n", table(&["flags", "device", "driver"], &rows, 3))
        },
    )
}
