//! A scratch folder to run the program in, and small tables.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fairmetric::ndarray::Array2;
use fairmetric::{ReadOptions, Table};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_fairmetric");
/// The arguments that fit the small table that every [`Scratch`] holds.
pub const ROWS: &str = "rows.csv --sensitive team --target hired --ignore id";
/// The same for [`Scratch::with_search`].
pub const SEARCH: &str = "documents.csv --queries queries.csv --relevant qrels.txt";
pub const GERMAN: &str = "@german.csv --sensitive age>25 --target credit";

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn dataset(name: &str) -> Table {
    Table::read(in_repository("datasets").join(name), &ReadOptions::new()).unwrap()
}

pub fn skips_gpu() -> bool {
    std::env::var("FAIRMETRIC_SKIP_GPU_TESTS").is_ok_and(|value| value == "1")
}

pub fn random(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// Nearly normal numbers.
pub fn points(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut random = random(seed);
    Array2::from_shape_simple_fn((rows, columns), || {
        (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
    })
}

pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().unwrap_or_else(|| panic!("{number} is not a number"))],
    }
}

pub fn number(value: &Value) -> f64 {
    numbers(value)[0]
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked"), "{err}");
        Self { code: output.status.code(), out, err }
    }
}

impl Ran {
    #[track_caller]
    pub fn ends(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// A folder with `rows.csv` and `triplets.csv` in it.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        for name in ["rows.csv", "triplets.csv"] {
            std::fs::copy(in_repository("tests/fixtures/models/v1").join(name), scratch.path(name))
                .unwrap();
        }
        scratch
    }

    /// With a few documents, queries and judgements too.
    pub fn with_search() -> Self {
        let scratch = Self::new();
        for name in ["documents.csv", "queries.csv", "qrels.txt"] {
            std::fs::copy(in_repository("tests/fixtures/models/v2").join(name), scratch.path(name))
                .unwrap();
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces, and `@name` is a file in datasets/.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        let resolve = |word: &str| {
            word.strip_prefix('@').map_or(word.into(), |name| in_repository("datasets").join(name))
        };
        command.current_dir(self.0.path()).args(arguments.split_whitespace().map(resolve));
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Ran {
        self.run(arguments).ends(0)
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.ok(&format!("{arguments} --json")).json()
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &str, code: i32, cause: &str) {
        assert_has(self.run(arguments).ends(code).err, cause);
    }

    /// Runs a shell line in which `$F` is the program.
    pub fn shell(&self, line: &str) -> Ran {
        let mut shell = Command::new("sh");
        shell.current_dir(self.0.path()).env("F", PROGRAM).args(["-c", line]);
        shell.output().unwrap().into()
    }
}
