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

/// A result whose error is this crate's.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Input(format!($($message)*)))
    };
}
pub(crate) use refuse;
