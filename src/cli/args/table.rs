//! The flags that say how to read a table.

use clap::Args;
use clap::builder::BoolishValueParser;
use dhgp::{DateOrder, Decimal, Format, Missing, Selection, Separator};

#[derive(Args)]
pub struct Columns {
    /// The response's column, or several separated by commas [default: the last]
    #[arg(long, value_name = "COLUMNS", help_heading = "Columns")]
    target: Option<String>,
    /// The input columns, separated by commas [default: all others]
    #[arg(long, value_name = "COLUMNS", value_parser = names, help_heading = "Columns")]
    inputs: Vec<Names>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMNS", value_parser = names, help_heading = "Columns")]
    ignore: Vec<Names>,
    /// Columns that are categories, though they hold numbers, dates or what look like identifiers; for a response, classes
    #[arg(long, value_name = "COLUMNS", value_parser = names, help_heading = "Columns")]
    categorical: Vec<Names>,
    /// What a missing value leads to; `auto` allows for a missing input, and leaves out a row without a response
    #[arg(long, value_name = "auto|error|drop", default_value_t, help_heading = "Columns")]
    missing: Missing,
    /// Also give these inputs one importance together; may be repeated
    #[arg(long, value_name = "NAME=COLUMNS", value_parser = group, help_heading = "Columns")]
    pub group: Vec<(String, Vec<String>)>,
    /// Hold out whole subjects or spans of time of this column, or blocks of space over several numeric inputs
    #[arg(long, value_name = "COLUMNS", help_heading = "Columns")]
    validate_by: Option<String>,
    /// The input along which later rows will be predicted [default: a lone column of dates]
    #[arg(long, value_name = "COLUMN", help_heading = "Columns")]
    time: Option<String>,
    /// Weights: a row is the mean of so many observations, or stands for so many rows of yes or no or of counts
    #[arg(long, value_name = "COLUMN", help_heading = "Response")]
    weights: Option<String>,
    /// The known standard deviation of each row's noise
    #[arg(long, value_name = "COLUMN", help_heading = "Response")]
    noise_column: Option<String>,
    /// Each count's exposure, such as a time or an area
    #[arg(long, value_name = "COLUMN", help_heading = "Response")]
    offset: Option<String>,
    /// The natural logarithm of each count's exposure, as R takes it
    #[arg(long, value_name = "COLUMN", conflicts_with = "offset", help_heading = "Response")]
    log_offset: Option<String>,
}

#[derive(Args)]
pub struct File {
    /// What stands between the fields [default: found from the file]
    #[arg(long, value_name = "comma|semicolon|tab|space|pipe", value_parser = separator, help_heading = "File")]
    separator: Option<Separator>,
    /// The decimal mark [default: found from the file]
    #[arg(long, value_name = "point|comma", help_heading = "File")]
    decimal: Option<Decimal>,
    /// Whether the table's first line names the columns [default: found from the file]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true, help_heading = "File")]
    header: Option<bool>,
    /// Lines above the table [default: found from the file]
    #[arg(long, value_name = "LINES", help_heading = "File")]
    skip: Option<usize>,
    /// The text's encoding [default: found from the file]
    #[arg(long, value_name = "NAME", help_heading = "File")]
    encoding: Option<String>,
    /// What marks a missing value besides an empty cell, separated by commas [default: NA, NaN, null and the like]
    #[arg(long, value_name = "WORDS", value_parser = names, allow_hyphen_values = true, help_heading = "File")]
    na: Option<Names>,
    /// How to read a date such as 01/03/2024 [default: found from the file]
    #[arg(long, value_name = "day-first|month-first", help_heading = "File")]
    dates: Option<DateOrder>,
    /// A workbook's sheet [default: the first]
    #[arg(long, value_name = "NAME|NUMBER", help_heading = "File")]
    sheet: Option<String>,
}

#[derive(Clone)]
pub struct Names(pub Vec<String>);

/// A line of CSV, so that a name in quotes may hold a comma.
pub fn names(text: &str) -> Result<Names, csv::Error> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    Ok(Names(reader.headers()?.iter().map(str::to_owned).collect()))
}

fn group(text: &str) -> Result<(String, Vec<String>), String> {
    let (name, columns) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("expected a name and its columns, as in size=area,rooms")?;
    Ok((name.trim().to_owned(), names(columns).map_err(|error| error.to_string())?.0))
}

/// The character itself will do too.
fn separator(text: &str) -> dhgp::Result<Separator> {
    match text {
        "," => Ok(Separator::Comma),
        ";" => Ok(Separator::Semicolon),
        "\t" | "\\t" => Ok(Separator::Tab),
        " " => Ok(Separator::Space),
        "|" => Ok(Separator::Pipe),
        word => word.parse(),
    }
}

impl Columns {
    pub fn selection(&self) -> Selection {
        let all = |lists: &[Names]| lists.iter().flat_map(|list| list.0.clone()).collect();
        let mut selection = Selection::default();
        selection.target = self.target.clone();
        selection.missing = self.missing;
        selection.validate_by = self.validate_by.clone();
        selection.time = self.time.clone();
        selection.weights = self.weights.clone();
        selection.noise_column = self.noise_column.clone();
        selection.offset = self.offset.clone();
        selection.log_offset = self.log_offset.clone();
        selection.inputs = all(&self.inputs);
        selection.ignore = all(&self.ignore);
        selection.categorical = all(&self.categorical);
        selection
    }
}

impl File {
    pub fn format(&self) -> Format {
        let mut format = Format::default();
        format.separator = self.separator;
        format.decimal = self.decimal;
        format.header = self.header;
        format.skip = self.skip;
        format.dates = self.dates;
        format.sheet = self.sheet.clone();
        format.encoding = self.encoding.clone();
        format.missing = self.na.clone().map(|words| words.0);
        format
    }
}
