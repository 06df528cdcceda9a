//! The groups of chains that are independent of each other: superchains among many chains, and otherwise single ones.

/// This many chains or more run as `SUPERCHAINS` superchains, whose chains share their start.
const MANY_CHAINS: usize = 32;
const SUPERCHAINS: usize = 4;

#[derive(Clone, Copy)]
pub struct Groups<'a> {
    pub chains: usize,
    pub count: usize,
    /// Each chain's group, in a merged run. Otherwise the groups take turns.
    listed: Option<&'a [usize]>,
}

impl<'a> Groups<'a> {
    pub fn new(chains: usize) -> Self {
        Self { chains, count: if chains >= MANY_CHAINS { SUPERCHAINS } else { chains }, listed: None }
    }

    /// Chains that did not run as superchains, however many they are.
    pub fn single(chains: usize) -> Self {
        Self { chains, count: chains, listed: None }
    }

    /// From each chain's group.
    pub fn merged(groups: &'a [usize]) -> Self {
        Self { chains: groups.len(), count: groups.iter().max().map_or(0, |last| last + 1), listed: Some(groups) }
    }

    /// Whether they are the superchains of one fit.
    pub fn are_superchains(self) -> bool {
        self.count < self.chains && self.listed.is_none()
    }

    /// The group of a chain, or of a draw if those are listed with the chains innermost.
    pub fn of(self, index: usize) -> usize {
        let chain = index % self.chains;
        self.listed.map_or(chain % self.count, |groups| groups[chain])
    }

    /// Each chain's group, if any chains share one.
    pub fn list(self) -> Option<Vec<usize>> {
        (self.count < self.chains).then(|| (0..self.chains).map(|chain| self.of(chain)).collect())
    }
}
