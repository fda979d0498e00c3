//! A table of numbers as a NumPy array.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use fairmetric::OutputFile;
use npyz::WriterBuilder;

/// The header holds the number of rows, so they wait in a temporary file until the last has come.
pub struct Array {
    output: OutputFile,
    waiting: BufWriter<File>,
    shape: [u64; 2],
}

impl Array {
    pub fn new(output: OutputFile) -> io::Result<Self> {
        Ok(Self { output, waiting: BufWriter::new(tempfile::tempfile()?), shape: [0, 0] })
    }

    pub fn write(&mut self, columns: &[Vec<f64>], rows: usize) -> io::Result<()> {
        self.shape = [self.shape[0] + rows as u64, columns.len() as u64];
        let mut cells = (0..rows).flat_map(|row| columns.iter().map(move |column| column[row]));
        cells.try_for_each(|cell| self.waiting.write_all(&cell.to_ne_bytes()))
    }

    pub fn finish(self) -> io::Result<OutputFile> {
        let (mut waiting, mut output) = (self.waiting.into_inner()?, BufWriter::new(self.output));
        waiting.rewind()?;
        let options = npyz::WriteOptions::new().default_dtype().shape(&self.shape);
        let (mut array, mut waiting) =
            (options.writer(&mut output).begin_nd()?, BufReader::new(waiting));
        for _ in 0..self.shape[0] * self.shape[1] {
            let mut cell = [0; 8];
            waiting.read_exact(&mut cell)?;
            array.push(&f64::from_ne_bytes(cell))?;
        }
        array.finish()?;
        Ok(output.into_inner()?)
    }
}
