//! Office Open XML: Word, Excel and PowerPoint since 2007.

mod drawing;
mod excel;
mod excel_values;
mod powerpoint;
mod relationships;
mod word;
mod word_styles;

use self::relationships::Relationships;
use crate::Refusal;
use crate::output::{Output, Step};
use crate::package::Package;

pub(crate) fn read(package: &mut Package, out: &mut Output) -> Step {
    let root = Relationships::of(package, "")?;
    let main = root.parts("officeDocument").next().ok_or(Refusal::UnknownKind)?;
    let kind = package.open(main)?.root()?;
    match kind.name() {
        "document" => word::read(package, main, out),
        "workbook" => excel::read(package, main, out),
        "presentation" => powerpoint::read(package, main, out),
        _ => Err(Refusal::UnknownKind.into()),
    }
}
