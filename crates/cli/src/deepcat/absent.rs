//! `cellmosaic deepcat` in a build without it.

use std::ffi::OsString;

use cellmosaic::Run;
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

/// Predict stress responses from DNA; needs a build with the feature `deepcat`
#[derive(Args)]
pub(crate) struct Arguments {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

impl Arguments {
    pub(crate) fn run(self, _: &Terminal, _: &Run) -> Result {
        Err("this build has no DeepCAT; build it with `--features deepcat`".into())
    }
}
