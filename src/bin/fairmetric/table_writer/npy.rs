//! A table of numbers as a NumPy array.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use fairmetric::OutputFile;
use npyz::{AutoSerialize, WriterBuilder};

/// The header holds the number of rows, so they wait in a temporary file until the last has come.
pub struct Array {
    output: OutputFile,
    waiting: BufWriter<File>,
    shape: [u64; 2],
    is_f32: bool,
}

impl Array {
    pub fn new(output: OutputFile) -> io::Result<Self> {
        let waiting = BufWriter::new(tempfile::tempfile()?);
        Ok(Self { output, waiting, shape: [0, 0], is_f32: false })
    }

    pub fn write(&mut self, columns: &[Vec<f64>], rows: usize, is_f32: bool) -> io::Result<()> {
        self.is_f32 = is_f32;
        self.shape = [self.shape[0] + rows as u64, columns.len() as u64];
        let mut cells = (0..rows).flat_map(|row| columns.iter().map(move |column| column[row]));
        cells.try_for_each(|cell| self.waiting.write_all(&cell.to_ne_bytes()))
    }

    pub fn finish(self) -> io::Result<OutputFile> {
        if self.is_f32 { self.finish_as(|cell| cell as f32) } else { self.finish_as(|cell| cell) }
    }

    fn finish_as<T: AutoSerialize>(self, convert: fn(f64) -> T) -> io::Result<OutputFile> {
        let (mut waiting, mut output) = (self.waiting.into_inner()?, BufWriter::new(self.output));
        waiting.rewind()?;
        let options = npyz::WriteOptions::new().default_dtype().shape(&self.shape);
        let mut array = options.writer(&mut output).begin_nd()?;
        let mut waiting = BufReader::new(waiting);
        for _ in 0..self.shape[0] * self.shape[1] {
            let mut cell = [0; 8];
            waiting.read_exact(&mut cell)?;
            array.push(&convert(f64::from_ne_bytes(cell)))?;
        }
        array.finish()?;
        Ok(output.into_inner()?)
    }
}
