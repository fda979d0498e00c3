//! Signals, kills, full disks and huge inputs lose nothing.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fairmetric::Model;
use rand::RngExt;

use crate::support::{ROWS, Ran, Scratch, assert_has, random};

const ADULT: &str = "@adult-train.csv.gz --sensitive sex --target income";

fn start(scratch: &Scratch, arguments: &str) -> Child {
    scratch.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Signals a job once it has written `file`, and so is surely at work.
fn interrupt(scratch: &Scratch, arguments: &str, file: &str, signals: &str) -> Ran {
    let mut child = start(scratch, arguments);
    while !scratch.path(file).exists() {
        assert!(child.try_wait().unwrap().is_none(), "the job ended first");
        std::thread::sleep(Duration::from_millis(2));
    }
    let kill = format!("for s in {signals}; do kill -$s {} || true; done", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_signal_saves_the_model_beside_the_output_and_init_goes_on() {
    let endless_lfr = format!("fit lfr {ADULT} --mode soft --prototypes 40");
    for (job, signal, code) in [
        (endless_lfr.as_str(), "INT", 130),
        ("fit metric @german.csv --labels credit --kind full --cost 0.01 --tol 1e-12", "TERM", 143),
    ] {
        let scratch = Scratch::new();
        scratch.write("m.json", "the old model");
        let arguments = format!("{job} --max-iter 1000000 --checkpoint-every 1ms --json -o m.json");
        let ran = interrupt(&scratch, &arguments, "m.interrupted.json", signal).ends(code);
        assert_has(&ran.err, "--init m.interrupted.json");
        assert!(
            ran.json()["stop_reason"] == "interrupted" && scratch.read("m.json") == "the old model"
        );
        let resumed =
            scratch.json(&format!("{job} --init m.interrupted.json --max-iter 1 -o m.json"));
        assert!(
            resumed["objective"].as_f64().unwrap()
                <= 1.01 * ran.json()["objective"].as_f64().unwrap()
        );
    }
}

/// GNU `timeout` signals the program and then its whole process group. Two signals of one kind
/// may merge into one, so two kinds are surer to show the fault.
#[test]
fn a_signal_that_comes_twice_at_once_still_saves_the_model() {
    for signals in ["TERM TERM", "INT TERM"].repeat(5) {
        let scratch = Scratch::new();
        let job = "fit metric @german.csv --labels credit --kind full --cost 0.01 --tol 1e-12 --json -o m.json";
        let job = format!("{job} --max-iter 1000000 --checkpoint-every 1ms");
        let ran = interrupt(&scratch, &job, "m.interrupted.json", signals);
        assert_eq!(ran.json()["stop_reason"], "interrupted");
        assert!(Model::load(scratch.path("m.interrupted.json")).is_ok());
    }
}

#[test]
fn an_interrupted_fit_says_it_is_not_fair_and_resumes_in_its_stage() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    let table = crate::support::dataset("german.csv");
    let (params, stop) = (
        fairmetric::LfrParams::new()
            .sensitive("age>25")
            .target("credit")
            .mode(fairmetric::Mode::Soft),
        Arc::new(AtomicBool::new(false)),
    );
    let run = fairmetric::RunOptions::new().stop_flag(stop.clone());
    let run =
        run.on_progress(move |progress| stop.store(progress.fraction >= 0.5, Ordering::SeqCst));
    let first = params.clone().run(run).fit(&table).unwrap();
    assert_has(first.notices.warnings().concat(), "fairness was not reached");
    let saved = Model::from_json(Model::from(first.model).to_json()).unwrap().into_lfr().unwrap();
    assert_has(saved.predict(&table).unwrap().notices.warnings().concat(), "interrupted");
    let second = params.init(saved).fit(&table).unwrap();
    assert!(
        second.iterations <= 250
            && second.objective <= first.objective
            && second.notices.warnings().is_empty()
    );
}

#[test]
fn an_interrupted_tune_resumes_from_its_progress_file() {
    let scratch = Scratch::new();
    let job = "tune @adult-test.csv.gz --sensitive sex --target income --mode soft --max-iter 150 -o m.json";
    assert_has(
        interrupt(&scratch, job, "m.tune-progress.json", "INT").ends(130).err,
        "Repeat the same command",
    );
    assert!(scratch.json(job)["resumed"].as_u64().unwrap() >= 8);
}

#[test]
fn a_hundred_kills_never_leave_a_broken_model() {
    let (scratch, mut random) = (Scratch::new(), random(0));
    // Writing a checkpoint at every step makes most kills land in a write.
    let job =
        format!("fit lfr {ROWS} --mode soft --max-iter 10 --checkpoint-every 0.001ms -o m.json");
    let started = std::time::Instant::now();
    scratch.ok(&job);
    let (whole_run, good) = (started.elapsed(), scratch.read("m.json"));
    for _ in 0..100 {
        let mut child = start(&scratch, &job);
        std::thread::sleep(whole_run.mul_f64(random.random_range(0.0..1.1)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(scratch.read("m.json"), good);
        let checkpoint = scratch.path("m.interrupted.json");
        assert!(!checkpoint.exists() || Model::load(checkpoint).is_ok());
    }
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file_and_no_other() {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {ROWS} -o m.json"));
    for (job, name) in [
        (format!("fit lfr {ROWS}"), "out.json"),
        ("transform m.json rows.csv --as memberships".to_owned(), "out.csv"),
    ] {
        scratch.write(name, "the old file");
        let ran = scratch.shell(&format!("trap '' XFSZ; ulimit -f 1; $F {job} -o {name}")).ends(1);
        assert!(
            ran.err.contains(&format!("cannot write {name}"))
                && scratch.read(name) == "the old file",
            "{}",
            ran.err
        );
    }
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 5);
}

#[test]
fn outputs_are_checked_first_and_never_replace_an_input() {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {ROWS} -o m.json"));
    std::os::unix::fs::symlink(scratch.path("rows.csv"), scratch.path("link.csv")).unwrap();
    let before = ["rows.csv", "m.json"].map(|name| scratch.read(name));
    for job in [
        format!("fit lfr {ROWS} -o link.csv"),
        format!("fit lfr {ROWS} --init m.json -o ./m.json"),
        format!("tune {ROWS} --html rows.csv -o new.json"),
        "predict m.json rows.csv -o rows.csv".to_owned(),
        "transform m.json rows.csv -o m.json".to_owned(),
        "audit m.json rows.csv --html m.json".to_owned(),
    ] {
        let ran = scratch.run(&job);
        assert!(ran.code != Some(0) && ran.err.contains("input"), "{job}: {}", ran.err);
    }
    assert_eq!(before, ["rows.csv", "m.json"].map(|name| scratch.read(name)));
    assert_has(
        scratch.run("fit lfr absent.csv --sensitive g -o no/such/folder/m.json").err,
        "no/such/folder",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn huge_requests_are_refused_within_a_gigabyte() {
    let scratch = Scratch::new();
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    member.write_all(&vec![b'a'; 10 << 20]).unwrap();
    scratch.write("line.csv.gz", member.finish().unwrap().repeat(1024));
    let names: Vec<String> = (0..1_000_000).map(|column| format!("c{column}")).collect();
    scratch
        .write("wide.csv", format!("{}\n{}\n", names.join(","), vec!["1"; names.len()].join(",")));
    for arguments in [
        "line.csv.gz --sensitive g",
        "wide.csv --sensitive c1",
        &format!("{ROWS} --prototypes 1000000000"),
    ] {
        assert_has(
            scratch
                .shell(&format!("ulimit -v 1000000; $F fit lfr {arguments} --threads 2 -o m.json"))
                .ends(1)
                .err,
            "limit",
        );
    }
}

/// The input is a pipe that stays open, so no job can end before its signal.
#[test]
fn a_signal_ends_a_job_that_writes_a_table_and_leaves_no_file() {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {ROWS} -o m.json"));
    scratch.ok("fit metric @wine.csv --labels cultivar --cost 0.01 -o wine.json");
    scratch.write("out.csv", "the old file");
    let files = || std::fs::read_dir(scratch.path("")).unwrap().count();
    let before = files();
    let (rows, wine) = (scratch.read("rows.csv"), include_str!("../../datasets/wine.csv"));
    for (job, table) in [
        ("predict m.json - --reasons 3", rows.as_str()),
        ("transform m.json -", &rows),
        ("neighbours wine.json -", wine),
    ] {
        // In a shell's pipeline, Ctrl-C ends the program that feeds us too.
        for closes_the_pipe in [false, true] {
            let mut command = scratch.command(&format!("{job} -o out.csv"));
            let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            let mut pipe = child.stdin.take().unwrap();
            while files() == before {
                assert!(child.try_wait().unwrap().is_none(), "{job} ended first");
                std::thread::yield_now();
            }
            pipe.write_all(table.as_bytes()).unwrap();
            scratch.shell(&format!("kill -INT {}", child.id())).ends(0);
            let _open_pipe = (!closes_the_pipe).then_some(pipe);
            let ran = Ran::from(child.wait_with_output().unwrap()).ends(130);
            assert_has(ran.err, "left as it was");
            assert!(files() == before && scratch.read("out.csv") == "the old file", "{job}");
        }
    }
}
