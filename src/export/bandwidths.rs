//! Every draw's bandwidths, under the names that its nodes have everywhere.

use std::collections::BTreeSet;
use std::rc::Rc;

use rayon::prelude::*;

use super::quantities::{Dimension, Quantity, real};
use crate::data::spans;
use crate::error::Result;
use crate::model::Slot;
use crate::posterior::{Alignment, factored, node_name};
use crate::store::Member;

/// A hidden node's layer and place, or `None` for f.
type Node = Option<(usize, usize)>;
/// A node, and the hidden node that feeds it unless the inputs do.
type Key = (Node, Node);

fn name(node: Node) -> String {
    node.map_or("f".to_owned(), |(layer, place)| node_name(layer, place))
}

/// Those of the first layer, where a category has the largest of its indicators'; and those of later layers, if any draw has those.
pub fn bandwidths(member: &Member, inputs: Dimension) -> Result<Vec<Quantity<'_>>> {
    let alignment = Alignment::new(member)?;
    let of_draw = |draw: usize| match member.states[draw].shape.depth() {
        0 => Ok(Vec::new()),
        _ => factored(member, draw).map(|function| alignment.places(&function)),
    };
    let places: Vec<Vec<Vec<usize>>> = (0..member.states.len()).into_par_iter().map(of_draw).collect::<Result<_>>()?;
    let spans = spans(&member.record.scaling.variables);
    let values = Rc::new(move |draw: usize| -> Vec<(Key, Vec<f64>)> {
        let state = &member.states[draw];
        let node = |layer: usize, node: usize| Some((layer, places[draw].get(layer)?[node]));
        let of_slot = |slot: Slot| {
            let (own, to) = (state.bandwidths(&slot), node(slot.layer, slot.node));
            let largest = spans.iter().map(|span| own[span.clone()].iter().copied().fold(0.0, f64::max));
            match slot.layer.checked_sub(1) {
                None => vec![((to, None), largest.collect())],
                Some(before) => {
                    own.iter().enumerate().map(|(from, &value)| ((to, node(before, from)), vec![value])).collect()
                }
            }
        };
        state.shape.slots().flat_map(of_slot).collect()
    });
    let keys: BTreeSet<Key> = (0..member.states.len()).flat_map(&*values).map(|(key, _)| key).collect();
    let (first, later): (Vec<Key>, Vec<Key>) = keys.into_iter().partition(|(_, from)| from.is_none());
    let quantity = |name, dimensions: Vec<Dimension>, keys: Vec<Key>| {
        let (values, width) = (values.clone(), dimensions.get(1).map_or(1, Dimension::size));
        real(name, dimensions, move |draw| {
            let mut all = vec![f64::NAN; keys.len() * width];
            for (key, own) in values(draw) {
                keys.binary_search(&key).into_iter().for_each(|at| all[at * width..][..width].copy_from_slice(&own));
            }
            all
        })
    };
    let nodes = Dimension::named("node", first.iter().map(|&(node, _)| name(node)).collect());
    let links =
        Dimension::named("link", later.iter().map(|&(to, from)| format!("{}_{}", name(from), name(to))).collect());
    let later = (!later.is_empty()).then(|| quantity("link_bandwidth", vec![links], later));
    Ok([quantity("bandwidth", vec![nodes, inputs], first)].into_iter().chain(later).collect())
}
