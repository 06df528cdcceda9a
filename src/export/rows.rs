//! What is exported of the training rows: their responses, and under every draw their log likelihoods and new responses.

use std::rc::Rc;

use super::quantities::{Dimension, Kind, Labels, Quantity, real};
use crate::data::Table;
use crate::error::{Result, refuse};
use crate::linalg::add_scaled;
use crate::posterior::{RowLaws, factored};
use crate::random::{Purpose, stream};
use crate::store::Member;

/// The most rows times draws. Each takes 16 bytes, and ArviZ holds them all at once.
const MAX_VALUES: usize = 250_000_000;

/// Those three, in this order.
pub fn quantities<'a>(member: &'a Member, table: &Table) -> Result<[Quantity<'a>; 3]> {
    let record = &member.record;
    let scaling = &record.scaling;
    let own = table.output_named(&scaling.response.name);
    let table = own.as_ref().unwrap_or(table);
    if table.rows() != record.rows || !table.variables.iter().map(|own| &own.name).eq(&member.inputs()) {
        refuse!("the run was fitted to another table, or has not finished");
    }
    if table.rows().saturating_mul(member.states.len()) > MAX_VALUES {
        refuse!(
            "--with-rows takes at most {MAX_VALUES} rows times draws, not {} times {}; `dhgp compare` needs no export",
            table.rows(),
            member.states.len()
        );
    }
    let order: Vec<usize> = (0..table.rows()).collect();
    let event = scaling.response_model.event;
    let y: Vec<f64> =
        order.iter().map(|&row| table.response(row)).map(|y| event.map_or(y, |own| own.observed(y))).collect();
    let laws =
        Rc::new(RowLaws::new(record, scaling.rows(table, &order).x, table.given(&scaling.response_model, &order)));
    // The posterior group has factored every draw by the time that these are asked for.
    let f = move |laws: &RowLaws, draw: usize| {
        let mut f = factored(member, draw)
            .map_or(vec![f64::NAN; laws.points.count()], |function| function.compose(0, &laws.points));
        // Its own draws let importance sampling take a row out of the linear part too.
        for linear in
            record.linear.iter().flat_map(|own| own.paths(&scaling.inputs, &laws.points, record.seed, &[draw]))
        {
            add_scaled(&mut f, 1.0, &linear);
        }
        f
    };
    let rows = vec![Dimension {
        name: "row",
        labels: Labels::Numbered(order.iter().map(|&row| table.place(row) + 1).collect()),
    }];
    let is_whole = record.model.likelihood.has_link() && y.iter().all(|y| y.fract() == 0.0);
    let kind = if is_whole { Kind::Count } else { Kind::Real };
    let (own, observed) = (laws.clone(), y.clone());
    let replicates = move |draw: usize| {
        own.replicates(&member.states[draw], &f(&own, draw), &mut stream(record.seed, Purpose::Replicates, draw))
    };
    Ok([
        Quantity { kind, ..real("y", rows.clone(), move |_| observed.clone()) },
        real("y", rows.clone(), move |draw| laws.log_densities(&member.states[draw], &f(&laws, draw), &y)),
        Quantity { kind, ..real("y", rows, replicates) },
    ])
}
