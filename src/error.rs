//! The library's error type.

use std::path::{Path, PathBuf};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option, a table or a run folder is not usable. The message names the cause and the place.
    #[error("{0}")]
    Input(String),
    /// The GPU is missing or failed.
    #[error("{0}")]
    Device(String),
    /// The sampler could not go on.
    #[error("{0}")]
    Numerical(String),
    /// The fit was asked to stop.
    #[error("the fit was stopped")]
    Stopped,
    /// A writer failed.
    #[error("cannot write the output: {0}")]
    Output(#[source] std::io::Error),
    /// A file could not be written.
    #[error("cannot write {}: {source}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system reported.
        source: std::io::Error,
    },
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}

/// Why a saved run cannot be opened. As an [`Error`] it is an [`Error::Input`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what the fields hold")]
pub enum OpenError {
    /// The folder is missing, cannot be read, or holds no run.
    #[error("{} is not a run folder: cannot read run.json in it: {source}", folder.display())]
    #[non_exhaustive]
    Read { folder: PathBuf, source: std::io::Error },
    /// The folder holds only a checkpoint.
    #[error("{} holds a fit that has not finished. If it is not running, go on with `dhgp resume {0}`", folder.display())]
    #[non_exhaustive]
    Unfinished { folder: PathBuf },
    /// A later version of dhgp wrote it.
    #[error("{what} has format {format}, which is newer than this version of dhgp; upgrade dhgp")]
    #[non_exhaustive]
    NewerFormat { what: String, format: u32 },
    /// This version of dhgp does not know its likelihood.
    #[error("{what} has the likelihood {likelihood:?}, which this version of dhgp does not know; upgrade dhgp")]
    #[non_exhaustive]
    UnknownLikelihood { what: String, likelihood: String },
    /// Its files have changed, or do not belong together.
    #[error("{what} is damaged: {cause}")]
    #[non_exhaustive]
    Damaged { what: String, cause: String },
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        Self::Input(error.to_string())
    }
}

/// A result whose error is this crate's.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Input(format!($($message)*)))
    };
}
pub(crate) use refuse;
