//! kubectl's flag `-o`, and printing a command's result in the format that it names.

use std::{fmt::Display, io};

use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::{report::UnknownAccount, terminal};

/// The values of `--output`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

/// The flags that choose the format of a command's result.
#[derive(Args)]
pub struct OutputFlags {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// The same as -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

/// Why a command's result could not be printed.
#[derive(Debug, thiserror::Error)]
pub enum PrintError {
    #[error(transparent)]
    UnknownAccount(#[from] UnknownAccount),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::ser::Error),
    #[error(transparent)]
    Stdout(#[from] io::Error),
}

impl OutputFlags {
    /// The format that the flags name.
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.output }
    }
}

impl Format {
    /// Returns `result` in this format.
    pub fn render(self, result: &(impl Display + Serialize)) -> Result<String, PrintError> {
        Ok(match self {
            Self::Text => result.to_string(),
            Self::Json => serde_json::to_string_pretty(result)? + "\n",
            Self::Yaml => serde_saphyr::to_string(result)?,
        })
    }

    /// Prints `result` to standard output in this format.
    pub fn print(self, result: &(impl Display + Serialize)) -> Result<(), PrintError> {
        Ok(terminal::print(&self.render(result)?)?)
    }
}
