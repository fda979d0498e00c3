//! Writing results without ever losing a file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf, is_separator};

use same_file::Handle;
use serde::{Serialize, Serializer};
use tempfile::TempPath;

use super::listing::{Listing, is_partition};
use crate::diagnostic::{Error, Result, bail};

/// A place to write to, which keeps its old content until [`commit`](Self::commit) succeeds,
/// whether the disk fills or the process is killed.
///
/// A symbolic link is followed, and an existing file's permissions are kept. Devices and pipes
/// are written directly, and `-` is standard output.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    /// `None` is standard output.
    file: Option<File>,
    /// The file's own path, which is removed on a drop, and the one that it will replace.
    replacement: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// Checks, before long work, that `path` can be written and is none of the `inputs`. Nothing
    /// that exists is changed.
    pub fn check(path: &Path, inputs: &[&Path]) -> Result<()> {
        // Opening a named pipe would wait for its other end, and closing it would end the stream.
        if path == Path::new("-") || is_stream(path).is_ok_and(|is| is && !path.is_file()) {
            return Ok(());
        }
        let handle = |path: &Path| match path == Path::new("-") {
            true => Handle::stdin().ok(),
            false => path.is_file().then(|| Handle::from_path(path).ok())?,
        };
        let output = handle(path);
        let mut files = Vec::new();
        for &input in inputs {
            files.extend(Listing::of(input)?.map_or([input.into()].into(), |found| found.files));
        }
        let is_output = |input: &PathBuf| output.is_some() && handle(input) == output;
        if let Some(input) = files.into_iter().find(is_output) {
            bail!(Usage, "the output " (path.display()) " would overwrite the input "
                (input.display()) "; write to another path");
        }
        let holds_it = |input: &&&Path| {
            let folder = folder_of(path).canonicalize().unwrap_or_default();
            let partitions = folder.ancestors().take_while(|folder| is_partition(folder)).count();
            let is_input = |folder| same_file::is_same_file(input, folder).unwrap_or(false);
            input.is_dir() && folder.ancestors().take(partitions + 1).any(is_input)
        };
        if let Some(folder) = inputs.iter().find(holds_it) {
            bail!(Usage, "the output " (path.display()) " would become a part of the input "
                (folder.display()) "; write to another path");
        }
        Self::create(path).map(drop)
    }

    /// Opens `path` for writing.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|cause| write_error(path, &cause))
    }

    /// Writes a whole file.
    pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut output = Self::create(path)?;
        output.write_all(bytes).map_err(|cause| write_error(path, &cause))?;
        output.commit()
    }

    /// Whether what is written goes to a terminal.
    pub fn is_terminal(&self) -> bool {
        self.file.as_ref().map_or_else(|| io::stdout().is_terminal(), File::is_terminal)
    }

    /// The file that holds what was written until the commit. A drop removes it, so this is for a
    /// program that ends without one.
    pub fn temporary_path(&self) -> Option<&Path> {
        self.replacement.as_ref().map(|(temporary, _)| &**temporary)
    }

    /// Puts what was written in place.
    pub fn commit(mut self) -> Result<()> {
        let mut commit = || {
            self.flush()?;
            let replacing = self.file.take().zip(self.replacement.take());
            if let Some((file, (temporary, target))) = replacing {
                file.sync_all()?;
                temporary.persist(&target)?;
                // The file is in place by now, and not every system can sync a folder.
                let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
            }
            Ok(())
        };
        commit().map_err(|cause| write_error(&self.path, &cause))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let output = |file, replacement| Ok(Self { path: path.to_owned(), file, replacement });
        if path == Path::new("-") {
            return output(None, None);
        } else if is_stream(path)? {
            return output(Some(OpenOptions::new().append(true).open(path)?), None);
        }
        // The file that a link names need not exist yet. A loop of links is an error above.
        let next = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
        let target = std::iter::successors(Some(path.to_owned()), next).last().unwrap_or_default();
        let folder = folder_of(&target);
        let old = fs::metadata(&target).map(|old| old.permissions()).ok();
        if !folder.is_dir() {
            let message = format!("the folder {} does not exist", folder.display());
            return Err(io::Error::new(ErrorKind::NotFound, message));
        } else if old.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        // Opened as any new file is, so that the umask applies rather than tempfile's 0600.
        let mut builder = tempfile::Builder::new();
        builder.prefix(".fairmetric-").suffix(".tmp");
        let (file, temporary) =
            builder.make_in(folder, |path| File::create_new(path))?.into_parts();
        // Some network shares refuse any change, and give every file the same permissions.
        let fresh = file.metadata()?.permissions();
        old.filter(|old| *old != fresh).map_or(Ok(()), |old| file.set_permissions(old))?;
        output(Some(file), Some((temporary, target)))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_mut().map_or_else(|| io::stdout().write(bytes), |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or_else(|| io::stdout().flush(), File::flush)
    }
}

fn write_error(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), cause)
}

/// Whether a path is a device, a pipe or an open descriptor, which a rename would replace rather
/// than write to. A folder, or a name that the system refuses, is an error.
fn is_stream(path: &Path) -> io::Result<bool> {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    let is_descriptor = descriptors.iter().any(|descriptor| path.starts_with(descriptor));
    let has_name = path.file_name().is_some() && !path.to_string_lossy().ends_with(is_separator);
    match fs::metadata(path) {
        Ok(found) if !found.is_dir() => Ok(is_descriptor || !found.is_file()),
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
        Err(_) if has_name => Ok(false),
        _ => Err(io::Error::new(ErrorKind::IsADirectory, "that is a folder; name a file")),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes named figures as an object, in their order.
pub(crate) fn as_map<S: Serializer>(
    entries: &[(String, impl Serialize)],
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(entries.iter().map(|(key, value)| (key, value)))
}
