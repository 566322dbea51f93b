//! Office's binary files. Workbooks are read, and the rest are told apart to be refused.

use std::io::Cursor;

use calamine::{Data, Reader, SheetVisible, Xls, XlsError, Xlsb};

use crate::output::{HIDDEN_SHEET, Output, Step};
use crate::{Refusal, cell};

/// Begins a compound file: the old formats, and also a new one with a password.
pub(crate) const MAGIC: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

pub(crate) fn read(bytes: &[u8], out: &mut Output) -> Step {
    let file = cfb::CompoundFile::open(Cursor::new(bytes));
    let has = |stream| file.as_ref().is_ok_and(|file| file.exists(stream));
    if has("EncryptedPackage") {
        return Err(Refusal::Encrypted.into());
    }
    if has("WordDocument") || has("PowerPoint Document") {
        return Err(Refusal::OldFormat.into());
    }
    match Xls::new(Cursor::new(bytes)) {
        Ok(workbook) => sheets(workbook, out),
        Err(XlsError::Password) => Err(Refusal::Encrypted.into()),
        Err(_) if has("Workbook") || has("Book") => Err(Refusal::OldFormat.into()),
        Err(_) if file.is_ok() => Err(Refusal::UnknownKind.into()),
        Err(_) => Err(Refusal::Damaged.into()),
    }
}

pub(crate) fn read_xlsb(bytes: &[u8], out: &mut Output) -> Step {
    sheets(Xlsb::new(Cursor::new(bytes)).map_err(|_| Refusal::Damaged)?, out)
}

fn sheets<'a>(mut workbook: impl Reader<Cursor<&'a [u8]>>, out: &mut Output) -> Step {
    for sheet in workbook.sheets_metadata().to_owned() {
        if sheet.visible != SheetVisible::Visible {
            out.title(HIDDEN_SHEET)?;
            continue;
        }
        out.title(&format!("Sheet: {}", sheet.name))?;
        if sheet.typ != calamine::SheetType::WorkSheet {
            continue;
        }
        let range = workbook.worksheet_range(&sheet.name).map_err(|_| Refusal::Damaged)?;
        for row in range.rows() {
            out.row(|out| row.iter().try_for_each(|value| write_cell(value, out)))?;
        }
    }
    Ok(())
}

fn write_cell(value: &Data, out: &mut Output) -> Step {
    out.words(&match value {
        Data::Float(number) => cell::number(*number),
        Data::DateTime(date) => cell::date(date),
        Data::Bool(value) => value.to_string().to_uppercase(),
        other => other.to_string(),
    })?;
    out.end_cells(1);
    Ok(())
}
