//! `build-info`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use data_rules::ProtobufEncoding;

use crate::cargo::Cargo;
use crate::cargo::options::CommonOptions;
use crate::error::Exit;
use crate::inputs::stamp;
use crate::report;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// An ELF, Mach-O or PE file to read, in place of the workspace
    binary: Option<PathBuf>,
    /// How to write the message
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    common: CommonOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Protobuf's text format
    Text,
    /// One JSON object
    Json,
    /// Protobuf's wire format
    Binary,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    report::use_colour(options.common.color);
    let info = match &options.binary {
        Some(path) => stamp::of_executable(path)?,
        None => stamp::of_workspace(&Cargo::open(&options.common, &[])?.workspace, |text| report::warning(&text))?,
    };
    let encoding = match options.format {
        Format::Text => ProtobufEncoding::Text,
        Format::Json => ProtobufEncoding::Json,
        Format::Binary => ProtobufEncoding::Binary,
    };
    report::data(stamp::render(&info, encoding));
    Ok(Exit::Passed)
}
