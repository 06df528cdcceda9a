//! How far the knot approximation is from the exact model, on the shipped example: `cargo bench --bench knots`.

use dhgp::{Device, Format, Knots, Options, Prediction, Predictor, Selection, Size, Table};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pendulum.csv");

/// Predictions at new rows, made by shifting each input column against the others.
fn predictions(knots: Knots) -> dhgp::Result<Vec<Prediction>> {
    let mut options = Options::default();
    (options.depth, options.knots, options.device) = (Size::Fixed(0), knots, Device::Cpu);
    options.plain = true;
    (options.warmup, options.draws) = (Some(100), Some(250));
    let run = dhgp::fit(&Table::read(EXAMPLE, &Format::default(), &Selection::default())?, &options, |_| {})?;
    let (d, x) = (run.inputs().len(), run.reader(EXAMPLE, &Format::default())?.read(usize::MAX)?);
    let new: Vec<f64> = (0..x.len()).map(|at| x[(at + at % d * d) % x.len()]).collect();
    Predictor::new(&run, 0.95)?.predict(&new)
}

fn main() -> dhgp::Result<()> {
    let exact = predictions(Knots::All)?;
    println!("depth 0, 300 rows; root mean squares over new rows, in units of the exact posterior's sd");
    println!("knots  error of the mean     sd");
    for count in [16, 32, 64, 128, 256] {
        let pairs: Vec<_> = predictions(Knots::Fixed(count, count))?.into_iter().zip(&exact).collect();
        let relative = |value: fn(&Prediction, &Prediction) -> f64| {
            let squares = pairs.iter().map(|(got, exact)| (value(got, exact) / exact.sd).powi(2));
            (squares.sum::<f64>() / pairs.len() as f64).sqrt()
        };
        println!(
            "{count:>5}  {:>17.2}  {:>5.2}",
            relative(|got, exact| got.mean - exact.mean),
            relative(|got, _| got.sd)
        );
    }
    Ok(())
}
