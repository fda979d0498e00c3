//! A place to write to, which keeps its old content until the new is whole.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::diagnostic::{Error, Result};

/// Checks, before long work, that `path` can be written and is none of the `inputs`. Nothing that
/// exists is changed.
pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
    if is_standard(path) {
        return Ok(());
    }
    if let Some(input) = inputs.iter().find(|input| is_same_file(path, input)) {
        return Err(Error::usage(format!(
            "the output {} would overwrite the input {}; choose another with -o",
            path.display(),
            input.display()
        )));
    }
    // Opening a named pipe would wait for its reader, and closing it would end the reader's input.
    let probe = || if is_stream(path)? { Ok(()) } else { Destination::beside(path).map(drop) };
    probe().map_err(|cause| write_error(path.display(), &cause))
}

/// Writes a file so that a full disk or a kill leaves either the old content or the new.
///
/// A symbolic link is followed, and an existing file's permissions are kept. Devices and pipes
/// are written directly, and `-` is standard output.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut destination = Destination::open(path)?;
        destination.write_all(bytes)?;
        destination.commit()
    };
    write().map_err(|cause| write_error(path.display(), &cause))
}

pub(super) fn write_error(name: impl std::fmt::Display, cause: &io::Error) -> Error {
    Error::io(format_args!("write {name}"), cause)
}

pub(super) fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Dropping one that was not committed removes its temporary file.
pub(super) enum Destination {
    Standard(io::Stdout),
    Stream(File),
    Replacement { temporary: NamedTempFile, target: PathBuf },
}

impl Destination {
    pub fn open(path: &Path) -> io::Result<Self> {
        if is_standard(path) {
            Ok(Self::Standard(io::stdout()))
        } else if is_stream(path)? {
            OpenOptions::new().append(true).open(path).map(Self::Stream)
        } else {
            Self::beside(path)
        }
    }

    fn beside(path: &Path) -> io::Result<Self> {
        let target = follow_links(path)?;
        let folder = folder_of(&target);
        if !folder.is_dir() {
            let message = format!("the folder {} does not exist", folder.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        let permissions = fs::metadata(&target).ok().map(|old| old.permissions());
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
        }
        // Opened as any new file is, so that the umask applies rather than tempfile's 0600.
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
        let temporary = tempfile::Builder::new()
            .prefix(".fairmetric-")
            .suffix(".tmp")
            .make_in(folder, create)?;
        // Some network shares refuse any change, and give every file the same permissions.
        let fresh = temporary.as_file().metadata()?.permissions();
        if let Some(permissions) = permissions.filter(|old| *old != fresh) {
            temporary.as_file().set_permissions(permissions)?;
        }
        Ok(Self::Replacement { temporary, target })
    }

    pub fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        if let Self::Replacement { temporary, target } = self {
            temporary.as_file().sync_all()?;
            temporary.persist(&target)?;
            // The file is in place by now, and not every system can sync a folder.
            let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Standard(stdout) => stdout,
            Self::Stream(file) => file,
            Self::Replacement { temporary, .. } => temporary.as_file_mut(),
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

/// Whether a path is a device, a pipe or an open descriptor, which a rename would replace rather
/// than write to. A folder, or a name that the system refuses, is an error.
fn is_stream(path: &Path) -> io::Result<bool> {
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|p| path.starts_with(p));
    let is_folder =
        || Err(io::Error::new(io::ErrorKind::IsADirectory, "that is a folder; name a file"));
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => is_folder(),
        Ok(found) => Ok(is_descriptor || !found.is_file()),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        Err(_)
            if path.file_name().is_none()
                || path.to_string_lossy().ends_with(std::path::is_separator) =>
        {
            is_folder()
        }
        Err(_) => Ok(false),
    }
}

/// The file that a path names, which need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        match fs::read_link(&path) {
            Ok(next) => path = folder_of(&path).join(next),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(unix)]
fn is_same_file(output: &Path, input: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let input = if is_standard(input) { Path::new("/dev/stdin") } else { input };
    let identity =
        |path| fs::metadata(path).ok().filter(Metadata::is_file).map(|m| (m.dev(), m.ino()));
    identity(output).is_some_and(|output| Some(output) == identity(input))
}

#[cfg(not(unix))]
fn is_same_file(output: &Path, input: &Path) -> bool {
    fs::metadata(output).as_ref().is_ok_and(Metadata::is_file)
        && fs::canonicalize(output).is_ok_and(|output| Some(output) == fs::canonicalize(input).ok())
}
