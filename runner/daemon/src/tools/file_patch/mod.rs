//! `file_patch`: applying a unified diff to all of its files, or to none.

pub(super) mod hunks;
mod plan;

use gangway_protocol::tools::file_patch::{FilePatch, FilePatchDetails, PatchOutcome, PatchedFile};

use self::plan::Plan;
use super::{Failure, Report, Run, editing};
use crate::context::Context;
use crate::file::Batch;

impl Run for FilePatch {
    async fn run(self, context: &Context) -> Result<Report<FilePatchDetails>, Failure> {
        let folder = context.working_directory();
        let (machine, conversation) = (context.machine.clone(), context.conversation().map(str::to_owned));
        editing::exclusively(context, move |abandoned| {
            let Plan { revisions, files, diff_of_moved, .. } = Plan::new(&self.patch, &folder, abandoned)?;
            let mut summary = "The patch would apply. No file was changed.".to_owned();
            if !self.check {
                abandoned.check().map_err(|error| Failure(error.to_string()))?;
                Batch::save(&revisions).map_err(Failure)?;
                let created = revisions.iter().filter(|revision| revision.original.is_none());
                for path in created.filter_map(|revision| revision.path.as_ref()) {
                    machine.files_seen.record(conversation.as_deref(), path);
                }
                summary = "Applied the patch.".to_owned();
            }
            summary.extend(files.iter().map(describe));
            let details = FilePatchDetails { applied: !self.check, files };
            if self.check || diff_of_moved.is_empty() {
                return Ok(Report::new(summary, details));
            }
            summary += "\nSome hunks were not at the lines that they gave. They went here:";
            Ok(editing::report(&summary, &diff_of_moved, details))
        })
        .await
    }

    async fn diff(self, context: &Context) -> Result<String, Failure> {
        let folder = context.working_directory();
        editing::exclusively(context, move |abandoned| Ok(Plan::new(&self.patch, &folder, abandoned)?.diff))
            .await
    }
}

fn describe(PatchedFile { path, outcome, from, lines_added, lines_removed }: &PatchedFile) -> String {
    let verb = match outcome {
        PatchOutcome::Changed => "changed",
        PatchOutcome::Created => "created",
        PatchOutcome::Deleted => "deleted",
        PatchOutcome::Renamed => "renamed",
        PatchOutcome::Copied => "copied",
    };
    let from = from.as_ref().map(|from| format!("{from} to ")).unwrap_or_default();
    format!("\n{verb} {from}{path} (+{lines_added} -{lines_removed})")
}
