//! What a user may say about a file, where the file does not say it itself.

use serde::{Deserialize, Serialize};

/// How a file is written. Whatever is `None` is found out from the file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Format {
    /// What stands between the fields.
    pub separator: Option<Separator>,
    /// What stands before the decimals. The other mark may group the thousands.
    pub decimal: Option<Decimal>,
    /// Whether the table's first line names the columns.
    pub header: Option<bool>,
    /// The number of lines above the table.
    pub skip: Option<usize>,
    /// The text's encoding, such as `shift_jis`. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// The words for a missing value, in place of the usual ones. An empty cell is always missing.
    pub missing: Option<Vec<String>>,
    /// The order of day and month in a date such as 01/03/2024.
    pub dates: Option<DateOrder>,
    /// A workbook's sheet, by its name or its number from 1.
    pub sheet: Option<String>,
}

/// Which columns and rows of a file make the training table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Selection {
    /// The response, or several joined by commas; the last column if `None`.
    pub target: Option<String>,
    /// The inputs; all other columns if empty.
    pub inputs: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Columns that are categories, whatever they hold. A response among them has classes.
    pub categorical: Vec<String>,
    /// What a missing value leads to.
    pub missing: Missing,
    /// A column of subjects or of times. The folds then hold whole subjects or spans, and not single rows. It is an input
    /// only if it holds numbers, or is among `inputs`. Several numeric inputs, joined by commas, give blocks of space.
    pub validate_by: Option<String>,
    /// The input of numbers or dates along which later rows will be predicted. If `None`, the only input of dates, if there is just one.
    pub time: Option<String>,
    /// A column of weights. A row of weight w counts as the mean of w observations, or as w rows of yes or no or of
    /// counts. One of weight 0 is left out.
    pub weights: Option<String>,
    /// A column that holds the known standard deviation of each row's noise.
    pub noise_column: Option<String>,
    /// A column that holds each count's exposure.
    pub offset: Option<String>,
    /// In place of that, one that holds the exposure's natural logarithm.
    pub log_offset: Option<String>,
    /// Whether it is that of a run of format 1 or 2, whose table has to be read again under their limit on a category's levels.
    #[serde(skip)]
    pub(crate) has_few_levels: bool,
}

/// What a missing value in a training table leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Missing {
    /// A category gets a level for it, and a number is imputed, with an indicator. A row without a response is left out.
    #[default]
    Auto,
    /// An error.
    Error,
    /// Its row is left out.
    Drop,
}

/// The order of day and month in a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DateOrder {
    /// 01/03/2024 is in March.
    DayFirst,
    /// 01/03/2024 is in January.
    MonthFirst,
}

/// What stands between the fields of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Separator {
    /// A tab.
    Tab,
    /// `;`
    Semicolon,
    /// `|`
    Pipe,
    /// `,`
    Comma,
    /// Any run of spaces and tabs.
    Space,
}

impl Separator {
    /// Those that are rarer within a field come first.
    pub(super) const ALL: [Self; 5] = [Self::Tab, Self::Semicolon, Self::Pipe, Self::Comma, Self::Space];

    pub(super) fn byte(self) -> u8 {
        b"\t;|, "[self as usize]
    }
}

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Decimal {
    /// As in 1,234.5
    Point,
    /// As in 1.234,5
    Comma,
}
