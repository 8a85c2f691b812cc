//! Writing tables and a method's own results into a job's folder.

use cellmosaic_core::{Output, OutputData, Role, Table};
pub(crate) use cellmosaic_files::Destination;
use cellmosaic_io::{OutputFolder, write_labels, write_shares, write_table};

use crate::{ExtraRecord, Result};

pub(crate) trait Files {
    /// `corner` heads the column of row names.
    fn table(&mut self, name: &str, corner: &str, table: &Table) -> Result<()>;

    /// Writes an output that [has a file](ExtraRecord::of), with the same `prefix`.
    fn output(&mut self, prefix: &str, output: &Output) -> Result<()>;
}

impl Files for OutputFolder {
    fn table(&mut self, name: &str, corner: &str, table: &Table) -> Result<()> {
        Ok(self.write(name, |path| write_table(path, corner, table))?)
    }

    fn output(&mut self, prefix: &str, output: &Output) -> Result<()> {
        match (ExtraRecord::of(prefix, output).file, &output.data) {
            (Some(file), OutputData::Table(table)) if output.role == Some(Role::Presence) => {
                Ok(self.write(&file, |path| write_shares(path, "name", table))?)
            }
            (Some(file), OutputData::Table(table)) => self.table(&file, "name", table),
            (Some(file), OutputData::Labels(rows, labels)) => {
                Ok(self.write(&file, |path| write_labels(path, "name", rows, &[(&output.name, labels)]))?)
            }
            (Some(file), OutputData::Model(bytes)) => Ok(self.write_bytes(&file, bytes)?),
            _ => Ok(()),
        }
    }
}
