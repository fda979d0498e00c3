//! What `-h` shows of each command: the flags that most people need, and an example. `--help` has them all.

use clap::Command;

/// A command's path, its main flags, and the arguments of its example, in lines that no terminal wraps.
const COMMANDS: [(&str, &str, &str); 13] = [
    (
        "fit lfr",
        "sensitive each target positive score ignore max-gap fairness prototypes holdout html output",
        "datasets/german.csv \\\n      --sensitive 'age>25' --target credit -o code.json",
    ),
    (
        "fit metric",
        "labels triplets pairs queries relevant side id ignore holdout rank output device",
        "datasets/wine.csv \\\n      --labels cultivar --holdout 0.3 -o metric.json",
    ),
    (
        "tune",
        "sensitive each target positive score ignore max-gap min-ratio prototypes holdout html output",
        "datasets/german.csv \\\n      --sensitive 'age>25' --target credit -o tuned.json",
    ),
    (
        "predict",
        "output keep threshold reasons triplets",
        "code.json datasets/german.csv -o decisions.csv",
    ),
    ("transform", "output as keep", "code.json datasets/german.csv -o codes.csv"),
    (
        "release",
        "sensitive max-gap keep preserve ignore categorical id output html device",
        "datasets/german.csv \\\n      --sensitive 'age>25' --keep credit -o released.csv",
    ),
    (
        "neighbours",
        "output queries neighbours id device",
        "metric.json datasets/wine.csv -k 5 -o near.csv",
    ),
    (
        "audit",
        "sensitive each id html require triplets queries relevant",
        "code.json datasets/german.csv --html report.html",
    ),
    (
        "measure",
        "sensitive each target score decision code released released-file id html require",
        "datasets/german.csv \\\n      --sensitive 'age>25' --decision credit=good",
    ),
    ("export", "output table keep", "code.json -o code.onnx"),
    ("inspect", "", "code.json"),
    ("devices", "", "--json"),
    ("bench", "device", "lfr --rows 10000 --device cpu"),
];

pub fn shortened(program: Command) -> Command {
    COMMANDS.into_iter().fold(program, |program, (path, flags, arguments)| {
        let shorten = |command: Command| {
            let is_main = |long: &str| flags.split(' ').any(|flag| flag == long);
            let example = format!("Example:\n  fairmetric {path} {arguments}");
            let more =
                command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
            command
                .mut_args(|arg| {
                    let is_minor = arg.get_long().is_some_and(|long| !is_main(long));
                    arg.hide_short_help(is_minor)
                })
                .after_help(format!("{example}\n\n--help lists every flag."))
                .after_long_help(more + &example)
        };
        match path.split_once(' ') {
            Some((outer, inner)) => {
                program.mut_subcommand(outer, |own| own.mut_subcommand(inner, shorten))
            }
            None => program.mut_subcommand(path, shorten),
        }
    })
}
