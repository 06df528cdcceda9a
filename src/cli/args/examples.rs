//! What `--help` ends with.

pub const PROGRAM: &str = "Examples:
  dhgp fit data.csv --target yield --out run
  dhgp predict run new.csv --out predictions.csv
  dhgp report run --out report.html";

pub const FIT: &str = "Examples:
  dhgp fit data.csv
  dhgp fit data.csv --target yield --ignore id,date --max-time 10m --out quick
  dhgp fit data.csv --plain --depth 0..2 --width 1..4 --out deep

`dhgp fit -h` shows the flags that most fits need, and `dhgp fit --help` all of them.";

pub const PREDICT: &str = "mean, sd, lower and upper describe the expected response.
y_sd, y_lower and y_upper add the noise: they give the prediction interval of a new observation.

Examples:
  dhgp predict run new.csv --level 0.9 --out predictions.csv
  dhgp predict run new.csv --explain-out shares.csv
  dhgp predict run new.csv --draws-out draws.csv --gradients-out slopes.csv";

pub const SCORE: &str = "Examples:
  dhgp score run test.csv
  dhgp score run test.csv --level 0.9 --json";

pub const SUMMARY: &str = "Examples:
  dhgp summary run
  dhgp summary run --details
  dhgp summary run --json --active-threshold 0.01";

pub const COMPARE: &str = "Examples:
  dhgp fit data.csv --like run --prior exponential --out other
  dhgp compare run other";

pub const REPORT: &str = "Examples:
  dhgp report run --out report.html";

pub const EXPORT: &str = "Examples:
  dhgp export run --out draws.zarr --with-rows
  dhgp export run --out draws.csv";

pub const SUGGEST: &str = "acquisition is what running a row is worth: under min and max, its expected improvement.
mean and sd describe its expected response.

Examples:
  dhgp suggest run --goal min --count 4 --bounds x=-5..10,y=0..15
  dhgp suggest run --goal contour=0.5 --candidates designs.csv --pending running.csv
  dhgp suggest run --goal max --target yield --subject-to 'a+b+c=1' 'cost<=5'";

pub const UPDATE: &str = "Examples:
  dhgp update run more.csv --out run2";

pub const RESUME: &str = "Examples:
  dhgp resume run
  dhgp resume run --draws 2000";

pub const MERGE: &str = "Examples:
  dhgp fit data.csv --like run --seed 1 --out more
  dhgp merge run more --out pooled";

pub const SIMULATE: &str = "Examples:
  dhgp simulate --rows 300 --inputs 5 --tau 1 --noise 0.1 --out data.csv
  dhgp simulate --paths 6 --depth 2 --width 2 --tau 1
  dhgp simulate --like run --paths 20";

pub const SELFTEST: &str = "Examples:
  dhgp selftest
  dhgp selftest --adapter 0 --json";

pub const BENCH: &str = "Examples:
  dhgp bench
  dhgp bench --n 100000 --chains 16 --json
  dhgp bench --fit --arithmetic f32";

pub const COMPLETIONS: &str = "Examples:
  source <(dhgp completions bash)
  dhgp completions fish > ~/.config/fish/completions/dhgp.fish";
