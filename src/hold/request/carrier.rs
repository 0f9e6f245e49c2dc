//! The two objects on which a request can be written.

/// Which of a machine's two objects carries a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Node,
    Machine,
}

impl Carrier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Machine => "machine",
        }
    }

    pub fn other(self) -> Self {
        if self == Self::Node { Self::Machine } else { Self::Node }
    }
}
