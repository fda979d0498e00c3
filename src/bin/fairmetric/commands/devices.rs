//! `fairmetric devices`

use serde_json::json;

use crate::console::Console;
use crate::failure::Outcome;
use crate::summary::table;

pub fn run(console: &Console) -> Outcome {
    let (cpu, adapters) = (fairmetric::cpu_description(), fairmetric::adapters());
    let mut rows = vec![vec!["--device cpu".to_owned(), cpu.clone(), String::new()]];
    for adapter in &adapters {
        let note = if adapter.software { "; software: for checks, not speed" } else { "" };
        let flags = format!("--device gpu --adapter {}", adapter.index);
        let driver = format!("{}, {}{note}", adapter.api, adapter.driver);
        rows.push(vec![flags, adapter.name.clone(), driver]);
    }
    let auto = match adapters.iter().any(|adapter| !adapter.software) {
        true => "takes the first hardware GPU for large jobs, and the CPU for small ones",
        false => "takes the CPU, since no hardware GPU was found",
    };
    let text =
        format!("{}\n--device auto {auto}.\n", table(&["flags", "device", "driver"], &rows, 3));
    let notices = fairmetric::unlisted_cards();
    console.result(|| json!({ "cpu": cpu, "adapters": adapters, "notices": notices }), || text)?;
    console.notices(notices);
    Ok(())
}
