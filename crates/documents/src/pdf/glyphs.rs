//! The glyphs that a page draws, with their meaning and place.

use hayro_interpret::font::{self, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, SoftMask, TransformExt, interpret_page,
};

/// Far more than a legible page holds.
const MAX_GLYPHS: usize = 500_000;
const UNITS_PER_EM: f64 = 1000.0;
const UNKNOWN: &str = "\u{fffd}";

pub(super) struct Glyph {
    pub(super) text: String,
    pub(super) start: Point,
    pub(super) end: Point,
    /// The direction of writing, as long as the font is high.
    pub(super) em: Vec2,
}

/// The page's glyphs in drawing order, or none if most have no known meaning.
pub(super) fn of<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Vec<Glyph> {
    let (width, height) = page.render_dimensions();
    let area = Rect::new(0.0, 0.0, width.into(), height.into());
    let transform = page.initial_transform(false).to_kurbo();
    let mut context =
        Context::new(transform, area, cache, page.xref(), InterpreterSettings::default());
    let mut collector = Collector { area, glyphs: Vec::new(), spans: Vec::new() };
    interpret_page(page, &mut context, &mut collector);
    let glyphs = collector.glyphs;
    let visible = glyphs.iter().filter(|glyph| !glyph.text.trim().is_empty()).count();
    let unknown = glyphs.iter().filter(|glyph| glyph.text == UNKNOWN).count();
    if unknown * 2 >= visible { Vec::new() } else { glyphs }
}

struct Collector {
    area: Rect,
    glyphs: Vec<Glyph>,
    /// Each open span's first glyph, and the text that the span stands for if it says so.
    spans: Vec<(usize, Option<String>)>,
}

impl Device<'_> for Collector {
    // Invisible text is kept, since that is how a scan carries its recognised words.
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs().iter().take(MAX_GLYPHS - self.glyphs.len()) {
            let transform: Affine = props.transform * glyph.transform();
            let width = match &**glyph {
                font::Glyph::Outline(glyph) => glyph.advance_width(),
                font::Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let (direction, advance) = match run.writing_mode() {
                WritingMode::Vertical => (Vec2::new(0.0, -1.0), UNITS_PER_EM),
                WritingMode::Horizontal => {
                    (Vec2::new(1.0, 0.0), width.map_or(UNITS_PER_EM / 2.0, f64::from))
                }
            };
            let start = transform * Point::ZERO;
            let end = transform * (direction * advance).to_point();
            let em = transform * (direction * UNITS_PER_EM).to_point() - start;
            let text = match glyph.as_unicode() {
                Some(BfString::Char('\0')) | None => UNKNOWN.to_owned(),
                Some(BfString::Char(character)) => character.to_string(),
                Some(BfString::String(text)) => text,
            };
            if self.area.inflate(em.length(), em.length()).contains(start) {
                self.glyphs.push(Glyph { text, start, end, em });
            }
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|properties| super::string(properties, b"ActualText"));
        self.spans.push((self.glyphs.len(), text));
    }

    fn end_marked_content(&mut self) {
        if let Some((first, Some(text))) = self.spans.pop()
            && let Some([glyph, rest @ ..]) = self.glyphs.get_mut(first..)
        {
            glyph.text = text;
            for other in rest {
                if (other.end - glyph.end).dot(glyph.em) > 0.0 {
                    glyph.end = other.end;
                }
            }
            self.glyphs.truncate(first + 1);
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_transparency_group(&mut self) {}
}
