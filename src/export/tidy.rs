//! Draws as CSV, in the layout of R's `posterior` package.

use std::io::{self, Write};

use super::quantities::{Labels, Quantity, groups};
use crate::data::Table;
use crate::error::{Error, Result};
use crate::store::{Member, Run};

impl Run {
    /// Writes a row for each draw of each chain. The columns are `.chain`, `.iteration`, `.draw`, and then one for each
    /// number, such as `noise_sd` and `importance[x1]`.
    pub fn export_csv(&self, out: impl Write) -> Result<()> {
        self.csv(out, None)
    }

    /// The same with `log_lik[i]` and `y_rep[i]` for each row of its [table](Self::table): its log likelihood, and a new response.
    pub fn export_csv_with_rows(&self, out: impl Write, table: &Table) -> Result<()> {
        self.csv(out, Some(table))
    }

    fn csv(&self, out: impl Write, table: Option<&Table>) -> Result<()> {
        self.check_one_output()?;
        let mut quantities = Vec::new();
        for group in groups(self.leader(), table)? {
            let name = |own: &'static str| match (group.name, own) {
                ("posterior", _) => (own != "hidden_layers").then_some(own),
                ("sample_stats", "lp") => Some("lp__"),
                ("log_likelihood", _) => Some("log_lik"),
                ("posterior_predictive", _) => Some("y_rep"),
                _ => None,
            };
            quantities
                .extend(group.quantities.into_iter().filter_map(|own| Some(Quantity { name: name(own.name)?, ..own })));
        }
        write(self.leader(), &quantities, out).map_err(Error::Output)
    }
}

/// Each starts with the quantity's own name, so that a spreadsheet takes no input's name for a formula.
fn columns(quantity: &Quantity) -> Vec<String> {
    let mut indices = vec![Vec::new()];
    for dimension in &quantity.dimensions {
        let labels: Vec<String> = match &dimension.labels {
            Labels::Counted(count) => (1..=*count).map(|index| index.to_string()).collect(),
            Labels::Numbered(numbers) => numbers.iter().map(usize::to_string).collect(),
            Labels::Named(names) => names.clone(),
        };
        let longer = |index: &Vec<String>| {
            labels.iter().map(|label| [&index[..], std::slice::from_ref(label)].concat()).collect::<Vec<_>>()
        };
        indices = indices.iter().flat_map(longer).collect();
    }
    let name = |index: &Vec<String>| {
        if index.is_empty() { quantity.name.to_owned() } else { format!("{}[{}]", quantity.name, index.join(",")) }
    };
    indices.iter().map(name).collect()
}

fn write(member: &Member, quantities: &[Quantity], mut out: impl Write) -> io::Result<()> {
    let mut header = csv::Writer::from_writer(Vec::new());
    let names =
        [".chain", ".iteration", ".draw"].map(String::from).into_iter().chain(quantities.iter().flat_map(columns));
    header.write_record(names)?;
    out.write_all(&header.into_inner().map_err(csv::IntoInnerError::into_error)?)?;
    let chains = member.record.chains;
    let draws = member.draws();
    for (chain, draw) in (0..chains).flat_map(|chain| (0..draws).map(move |draw| (chain, draw))) {
        let values = quantities.iter().flat_map(|quantity| (quantity.of)(draw * chains + chain));
        let cells: Vec<String> =
            values.map(|value| if value.is_nan() { "NA".into() } else { format!("{value:?}") }).collect();
        writeln!(out, "{},{},{},{}", chain + 1, draw + 1, chain * draws + draw + 1, cells.join(","))?;
    }
    out.flush()
}
