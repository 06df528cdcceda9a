//! `dhgp predict`: streams a table through a run.

use dhgp::{Predictor, RowReader, Run};

use super::args::Predict;
use super::{Failure, output};

pub fn run(args: &Predict) -> Result<(), Failure> {
    let run = Run::open(&args.run)?;
    let predictor = Predictor::new(&run, args.level)?;
    let mut reader = RowReader::open(&args.new, &run.inputs())?;
    output::check_apart("--out", args.out.as_deref(), Some(&args.new), "the rows to predict")?;
    output::to(args.out.as_deref(), |out| {
        let mut rows = reader.read(predictor.block_rows())?;
        writeln!(out, "mean,sd,lower,upper,y_sd,y_lower,y_upper")?;
        while !rows.is_empty() {
            for row in predictor.predict(&rows)? {
                output::numbers(out, [row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper])?;
            }
            out.flush()?;
            rows = reader.read(predictor.block_rows())?;
        }
        Ok(())
    })
}
