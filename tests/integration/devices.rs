//! Choosing a device, whole fits on the shaders, and what happens when the GPU fails.

use std::process::Command;

use serde_json::Value;

use crate::support::{GERMAN, Ran, Scratch, assert_has, in_repository, number, skips_gpu};

fn with(mut command: Command, variables: &[(&str, &str)]) -> Ran {
    command.envs(variables.iter().copied()).output().unwrap().into()
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_driver_auto_is_quiet_and_gpu_gives_advice() {
    let scratch = Scratch::new();
    let run = |arguments: &str| {
        with(
            scratch.command(arguments),
            &[("VK_ICD_FILENAMES", "/none"), ("VK_DRIVER_FILES", "/none")],
        )
    };
    // Large enough that `auto` looks for a card.
    let large = "fit lfr @german.csv --sensitive age>25 --target credit --mode soft --prototypes 500 --threads 1 --max-iter 9999 --max-time 0.1s --quiet --json -o m.json";
    let auto = run(large).ends(0);
    assert_eq!(auto.json()["device"]["backend"], "cpu");
    // How far a fit gets in that time varies, and so does what it says of its model.
    let is_of_the_fit =
        |line: &str| line.contains("ran out of time") || line.contains("--parity-weight");
    assert!(auto.err.lines().all(is_of_the_fit), "{}", auto.err);
    assert_has(run(&format!("{large} --device gpu")).ends(1).err, "mesa-vulkan-drivers");
    assert_has(run("devices").ends(0).out, "no hardware GPU");
}

#[cfg(all(target_os = "linux", debug_assertions))]
#[test]
fn a_card_without_a_driver_gets_advice_unless_it_is_unwanted() {
    let scratch = Scratch::new();
    let run = |arguments: &str, visible: &str| {
        let mut command = scratch.command(arguments);
        command
            .env("FAIRMETRIC_TEST_FAULTS", "driverless-card")
            .env("CUDA_VISIBLE_DEVICES", visible);
        with(command, &[("VK_ICD_FILENAMES", "/none"), ("VK_DRIVER_FILES", "/none")])
    };
    let advice = "NVIDIA_DRIVER_CAPABILITIES";
    let short = format!("fit lfr {GERMAN} --mode soft --threads 1 -o m.json");
    let long = format!("{short} --max-iter 1000000 --max-time 0.1s");
    assert_has(run(&long, "0").ends(0).err, advice);
    assert_has(run("devices", "0").ends(0).err, advice);
    assert_has(run(&format!("{short} --device gpu"), "0").ends(1).err, advice);
    for (arguments, visible) in [(&short, "0"), (&long, ""), (&format!("{long} --device cpu"), "0")]
    {
        assert!(!run(arguments, visible).ends(0).err.contains(advice), "{arguments}");
    }
}

#[test]
fn bench_writes_the_shaders_that_the_gpu_ran() {
    let scratch = Scratch::new();
    let job = "bench jobs neighbours --rows 100 --features 4 --queries 20 --shaders out/wgsl";
    scratch.refuses(&format!("{job} --device cpu"), 1, "no shader runs");
    if skips_gpu() {
        return;
    }
    scratch.ok(&format!("{job} --device gpu"));
    let files = std::fs::read_dir(scratch.path("out/wgsl")).unwrap().map(Result::unwrap);
    let names = files.map(|file| {
        naga::front::wgsl::parse_str(&std::fs::read_to_string(file.path()).unwrap()).unwrap();
        file.file_name().into_string().unwrap()
    });
    let names = Vec::from_iter(names);
    assert!(names.iter().any(|name| name.starts_with("nearest")), "{names:?}");
    assert!(!names.iter().any(|name| name.starts_with("forward")), "{names:?}");
}

#[test]
fn a_gpu_fit_repeats_exactly_and_agrees_with_the_cpu_resident_or_streamed() {
    if skips_gpu() {
        return;
    }
    let scratch = Scratch::new();
    let fit = |flags: &str| {
        let command = "fit lfr @adult-test.csv.gz --sensitive sex --target income --ignore fnlwgt --mode code --max-iter 40";
        let report = scratch.json(&format!("{command} {flags} -o m.json"));
        (report["device"]["backend"].clone(), number(&report["objective"]), scratch.read("m.json"))
    };
    let (backend, objective, model) = fit("--device gpu");
    assert!(backend == "gpu" && model == fit("--device gpu --threads 1").2);
    // The rows take 520 KiB on the device.
    for other in ["--device cpu", "--device gpu --gpu-memory 128K"] {
        assert!((fit(other).1 / objective - 1.0).abs() < 1e-2, "{other}");
    }
    scratch.refuses(
        &format!("fit lfr {GERMAN} --device gpu --adapter nonesuch -o m.json"),
        1,
        "matches none of: 0",
    );
}

#[test]
fn the_default_fit_grows_the_same_guide_on_a_gpu_and_is_as_accurate() {
    if skips_gpu() {
        return;
    }
    let scratch = Scratch::new();
    let adult = std::fs::File::open(in_repository("datasets/adult-train.csv.gz")).unwrap();
    let adult = std::io::read_to_string(flate2::read::GzDecoder::new(adult)).unwrap();
    scratch.write("few.csv", String::from_iter(adult.split_inclusive('\n').take(3001)));
    let fit = |device: &str| {
        let roles = "--sensitive sex --target income --ignore fnlwgt";
        let report = scratch.json(&format!("fit lfr few.csv {roles} --device {device} -o m.json"));
        assert_eq!(report["device"]["backend"], device);
        let model: Value = serde_json::from_str(&scratch.read("m.json")).unwrap();
        let audit = scratch.json("audit m.json @adult-test.csv.gz");
        (
            model["guide"]["folds"].clone(),
            number(&audit["accuracy"]),
            number(&audit["decision_gap"]),
        )
    };
    let [gpu, cpu] = ["gpu", "cpu"].map(fit);
    assert!(gpu.0.as_array().unwrap().len() == 4 && gpu.0 == cpu.0);
    assert!(gpu.1 > 0.82 && (gpu.1 - cpu.1).abs() < 0.005, "{} for {}", gpu.1, cpu.1);
    assert!(gpu.2 < cpu.2 + 0.015, "{} for {}", gpu.2, cpu.2);
}

#[cfg(debug_assertions)]
#[test]
fn a_gpu_that_is_lost_among_the_trees_ends_the_fit_or_under_auto_leaves_it_to_the_cpu() {
    if skips_gpu() {
        return;
    }
    let scratch = Scratch::new();
    let run = |flags: &str| {
        let command = scratch.command(&format!("fit lfr {GERMAN} {flags} --json -o m.json"));
        with(command, &[("FAIRMETRIC_TEST_FAULTS", "lose-device=1,pose-as-hardware")])
    };
    assert_has(run("--device gpu").ends(1).err, "was lost");
    let moved = run("--adapter 0").ends(0).json();
    assert_has(&moved["warnings"], "went on on the CPU");
    assert_eq!(moved["device"]["backend"], "cpu");
    assert_eq!(moved["objective"], run("--device cpu").ends(0).json()["objective"]);
}

#[test]
fn auto_never_takes_a_software_adapter() {
    let scratch = Scratch::new();
    let adapters = scratch.json("devices")["adapters"].as_array().unwrap().clone();
    assert!(skips_gpu() || !adapters.is_empty());
    for adapter in adapters {
        let report = scratch.json(&format!(
            "fit lfr {GERMAN} --mode soft --max-iter 2 --adapter {} -o m.json",
            adapter["index"]
        ));
        assert_eq!(report["device"]["backend"] == "cpu", adapter["software"] == true);
    }
}

#[cfg(debug_assertions)]
#[test]
fn auto_tries_a_card_for_a_long_job_and_says_what_it_chose() {
    if skips_gpu() {
        return;
    }
    let scratch = Scratch::new();
    let run = |job: &str, faults: &str| {
        let command = scratch.command(&format!("{job} --threads 1 --json -o m.json"));
        with(command, &[("FAIRMETRIC_TEST_FAULTS", faults)]).ends(0).json()
    };
    let short = format!("fit lfr {GERMAN} --mode soft");
    let long = format!("{short} --max-iter 1000000 --max-time 0.1s");
    assert!(!run(&short, "pose-as-hardware")["notices"].to_string().contains("--device"));
    let tried = run(&long, "pose-as-hardware");
    let chosen = tried["device"]["backend"].as_str().unwrap();
    assert_has(&tried["notices"], &format!("use --device {chosen}"));
    let failed = run(&long, "pose-as-hardware,lose-device=1");
    assert_has(&failed["warnings"], "went on on the CPU");
}

/// Only debug builds read the variable that injects faults.
#[cfg(debug_assertions)]
#[test]
fn a_gpu_fault_saves_the_model_or_under_auto_moves_to_the_cpu() {
    if skips_gpu() {
        return;
    }
    let lfr = format!("fit lfr {GERMAN} --mode soft --max-iter 60");
    for job in [lfr.as_str(), "fit metric @wine.csv --labels cultivar --kind full --cost 0.01"] {
        for (fault, cause) in [
            ("lose-device=20", "was lost"),
            ("drop-dispatch=20", "incomplete"),
            ("memory=500", "could not allocate"),
        ] {
            let (scratch, faults) = (Scratch::new(), format!("{fault},pose-as-hardware"));
            let run = |flags: &str| {
                with(
                    scratch.command(&format!("{job} {flags} -o m.json")),
                    &[("FAIRMETRIC_TEST_FAULTS", &faults)],
                )
            };
            let failed = run("--device gpu").ends(1);
            assert!(
                failed.err.contains(cause) && !scratch.path("m.json").exists(),
                "{}",
                failed.err
            );
            if !fault.starts_with("memory") {
                assert_has(&failed.err, "--init m.interrupted.json");
                assert_eq!(
                    scratch.json("inspect m.interrupted.json")["stop_reason"],
                    "interrupted"
                );
            }
            let moved = run("--adapter 0 --json").ends(0).json();
            assert_has(&moved["warnings"], "went on on the CPU");
            let undisturbed =
                number(&scratch.json(&format!("{job} --device cpu -o m.json"))["objective"]);
            assert!(
                moved["device"]["backend"] == "cpu"
                    && (number(&moved["objective"]) / undisturbed - 1.0).abs() < 2e-2
            );
        }
    }
}
