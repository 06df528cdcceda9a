//! The groups of chains that are independent of each other: superchains among many chains, and otherwise single ones.

/// This many chains or more run as `SUPERCHAINS` superchains, whose chains share their start.
const MANY_CHAINS: usize = 32;
const SUPERCHAINS: usize = 4;

#[derive(Clone, Copy)]
pub struct Groups {
    pub chains: usize,
    pub count: usize,
}

impl Groups {
    pub fn new(chains: usize) -> Self {
        Self { chains, count: if chains >= MANY_CHAINS { SUPERCHAINS } else { chains } }
    }

    /// Chains that did not run as superchains, however many they are.
    pub fn single(chains: usize) -> Self {
        Self { chains, count: chains }
    }

    pub fn are_superchains(self) -> bool {
        self.count < self.chains
    }

    /// The group of a chain, or of a draw if those are listed with the chains innermost.
    pub fn of(self, index: usize) -> usize {
        index % self.chains % self.count
    }
}
