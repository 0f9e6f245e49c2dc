//! The two objects on which a request can be written.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Carrier {
    Node,
    Machine,
}

impl Carrier {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn other(self) -> Self {
        if self == Self::Node { Self::Machine } else { Self::Node }
    }
}
