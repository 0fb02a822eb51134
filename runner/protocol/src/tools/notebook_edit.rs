use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool};

/// Replace, insert or delete one cell of a Jupyter notebook (.ipynb). A changed cell loses its outputs, and nothing is
/// run. `file_read` shows each cell's index and id.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotebookEdit {
    /// Absolute, or relative to the working directory.
    pub file_path: String,
    pub action: CellAction,
    /// The cell to replace or delete, or to insert after.
    pub cell_id: Option<String>,
    /// Instead of `cell_id`, from 0. An inserted cell gets this index; with neither, it goes at the end.
    pub index: Option<u32>,
    /// The cell's whole text.
    pub source: Option<String>,
    /// By default a new cell is code, and a replaced one keeps its type.
    pub cell_type: Option<CellType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CellAction {
    Replace,
    Insert,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CellType {
    Code,
    Markdown,
    Raw,
}

impl CellType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Markdown => "markdown",
            Self::Raw => "raw",
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NotebookEditDetails {
    /// Absolute.
    pub path: String,
    /// Of the cell, from 0.
    pub index: usize,
    /// Null in a notebook whose format is older than 4.5.
    pub cell_id: Option<String>,
    /// Afterwards.
    pub total_cells: usize,
}

impl Tool for NotebookEdit {
    const NAME: &'static str = "notebook_edit";
    const OFFER: Offer = Offer::OnDemand;
    const HAS_DIFF: bool = true;
    type Details = NotebookEditDetails;

    fn risk(&self) -> Risk {
        Risk::Write
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.file_path.clone())]
    }
}
