//! Counts the instructions that an invocation of a compiled shader goes through.

use std::ops::Range;

struct Instruction {
    /// Where it may branch to, and whether it may also go on to the next.
    target: Option<usize>,
    goes_on: bool,
}

pub struct Assembly {
    instructions: Vec<Instruction>,
    /// In the order in which they begin.
    loops: Vec<Range<usize>>,
}

impl Assembly {
    pub fn new(text: &str) -> Self {
        let (mut labels, mut lines) = (Vec::new(), Vec::new());
        for line in text.lines() {
            labels.extend(line.strip_suffix(':').map(|label| (label, lines.len())));
            lines.extend(line.strip_prefix('\t').map(|line| line.split_whitespace().collect::<Vec<_>>()));
        }
        let mut loops = Vec::<Range<usize>>::new();
        let mut instructions = Vec::new();
        for (at, words) in lines.iter().enumerate() {
            let label = labels.iter().find(|(label, _)| words[0].contains("branch") && words.get(1) == Some(label));
            let target = label.map(|&(_, target)| target);
            if let Some(start) = target.filter(|&start| start <= at) {
                loops.retain(|known| known.start != start);
                loops.push(start..at + 1);
            }
            let target = target.filter(|&target| target > at);
            instructions.push(Instruction { target, goes_on: target.is_none() || words[0] != "s_branch" });
        }
        loops.sort_unstable_by_key(|range| range.start);
        Self { instructions, loops }
    }

    pub fn length(&self) -> usize {
        self.instructions.len()
    }

    /// The instructions of the longest way through, given the `rounds` that it makes of each loop in all. Where the
    /// invocations of a wave may part, the compiled code goes through both sides, and so does this.
    pub fn longest_path(&self, rounds: &[f64]) -> Result<f64, String> {
        if rounds.len() != self.loops.len() {
            return Err(format!("has {} loops, and {} were expected", self.loops.len(), rounds.len()));
        }
        let mut from = vec![0.0f64; self.length() + 1];
        for (at, Instruction { target, goes_on }) in self.instructions.iter().enumerate().rev() {
            let own = self.loops.iter().rposition(|range| range.contains(&at)).map_or(1.0, |inner| rounds[inner]);
            let next = target.iter().copied().chain(goes_on.then_some(at + 1));
            from[at] = own + next.map(|next| from[next]).fold(0.0, f64::max);
        }
        Ok(from[0])
    }
}
