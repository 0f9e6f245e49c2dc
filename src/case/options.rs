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
    #[arg(long, value_name = "N", default_value_t = USUAL_LIMIT)]
    pub case_limit: u16,
}

/// The defaults of those two flags.
pub const USUAL_RETENTION: Length = Length::hours(65 * 24);
pub const USUAL_LIMIT: u16 = 1000;

impl Options {
    /// Makes it delete no file. What the installed controller keeps is not known to another command.
    pub fn keep_all(&mut self) {
        self.case_retention = Length::seconds(u32::MAX);
        self.case_limit = if self.case_limit == 0 { 0 } else { u16::MAX };
    }
}
