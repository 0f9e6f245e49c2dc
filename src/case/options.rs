//! The flags for case files.

use crate::{base::Length, installation::Place};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub place: Place,
    /// How long a case file is kept after its hold has ended. The default always covers the whole of last month
    #[arg(long, value_name = "LENGTH", default_value = "65d")]
    pub case_retention: Length,
    /// How many case files are kept. 0 turns them off
    #[arg(long, value_name = "N", default_value = "1000")]
    pub case_limit: u16,
}
