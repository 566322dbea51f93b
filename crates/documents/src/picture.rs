//! Pictures, made upright, opaque and small enough.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{self, PngEncoder};
use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{
    DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageFormat,
    ImageReader, RgbImage,
};

use crate::Refusal;

/// A photo of 64 megapixels fits both bounds.
const MAX_PIXELS: u64 = 1 << 26;
const MAX_DECODED_BYTES: u64 = 192 << 20;
/// Tried in turn before the picture is made smaller, since size keeps text legible.
const JPEG_QUALITIES: [u8; 3] = [85, 65, 45];
const PNG_LEVEL: u8 = 3;
const MAX_JPEG_SIDE: u32 = 65_535;
/// From this ratio on, averaging is as sharp as a filter, and takes far less time and memory.
const MIN_AVERAGING_RATIO: u32 = 3;
/// A drawing with nothing darker than this would vanish on white, so it goes on grey.
const MIN_PALE: u8 = 224;
const GREY: u8 = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Picture {
    /// `image/jpeg` or `image/png`.
    pub mime: &'static str,
    pub bytes: Vec<u8>,
}

/// A PNG, JPEG, GIF, WebP, BMP or TIFF picture within `max_side` pixels and `max_bytes`.
///
/// It is never enlarged, and loses its metadata and all frames but the first.
pub fn scaled(bytes: &[u8], max_side: u32, max_bytes: usize) -> Result<Picture, Refusal> {
    let format = image::guess_format(bytes).map_err(|_| Refusal::UnknownPicture)?;
    let (image, orientation) = decode(bytes, format)?;
    let original = opaque(image);
    let mut side = original.width().max(original.height()).min(max_side).min(MAX_JPEG_SIDE);
    while side > 0 {
        let mut image = DynamicImage::from(resized(&original, side));
        image.apply_orientation(orientation);
        if let Some(picture) =
            encoded(&image, format, max_bytes).map_err(|error| refusal(&error))?
        {
            return Ok(picture);
        }
        side = side * 3 / 4;
    }
    Err(Refusal::TooLarge)
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation), Refusal> {
    let reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut decoder = reader.into_decoder().map_err(|error| refusal(&error))?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    if pixels == 0 {
        return Err(Refusal::Empty);
    }
    if pixels > MAX_PIXELS || decoder.total_bytes() > MAX_DECODED_BYTES {
        return Err(Refusal::TooLarge);
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder).map_err(|error| refusal(&error))?, orientation))
}

fn refusal(error: &ImageError) -> Refusal {
    match error {
        ImageError::Limits(_) => Refusal::TooLarge,
        ImageError::Unsupported(_) => Refusal::UnknownPicture,
        _ => Refusal::Damaged,
    }
}

/// Done before scaling, which would smear the colour that transparent pixels hide.
fn opaque(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    let mut visible = image.pixels().filter(|pixel| pixel[3] > 0).peekable();
    let is_pale = visible.peek().is_some()
        && visible.all(|pixel| pixel.0[..3].iter().all(|&value| value >= MIN_PALE));
    let background = u16::from(if is_pale { GREY } else { u8::MAX });
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [colour @ .., alpha] = image.get_pixel(x, y).0.map(u16::from);
        let blend = |value| (value * alpha + background * (255 - alpha)) / 255;
        colour.map(|value| u8::try_from(blend(value)).unwrap_or(u8::MAX)).into()
    })
}

fn resized(image: &RgbImage, side: u32) -> RgbImage {
    let longest = image.width().max(image.height());
    let [width, height] = [image.width(), image.height()].map(|length| {
        let scaled =
            (u64::from(length) * u64::from(side) + u64::from(longest / 2)) / u64::from(longest);
        u32::try_from(scaled).unwrap_or(side).max(1)
    });
    if longest / side >= MIN_AVERAGING_RATIO {
        imageops::thumbnail(image, width, height)
    } else {
        imageops::resize(image, width, height, FilterType::CatmullRom)
    }
}

/// PNG keeps a screenshot's text sharp, so it is tried first unless the source was a JPEG.
fn encoded(
    image: &DynamicImage,
    source: ImageFormat,
    max_bytes: usize,
) -> Result<Option<Picture>, ImageError> {
    let (pixels, width, height) = (image.as_bytes(), image.width(), image.height());
    let mut bytes = Vec::new();
    if source != ImageFormat::Jpeg {
        PngEncoder::new_with_quality(
            &mut bytes,
            png::CompressionType::Level(PNG_LEVEL),
            png::FilterType::Adaptive,
        )
        .write_image(pixels, width, height, ExtendedColorType::Rgb8)?;
        if bytes.len() <= max_bytes {
            return Ok(Some(Picture { mime: "image/png", bytes }));
        }
    }
    for quality in JPEG_QUALITIES {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, quality).write_image(
            pixels,
            width,
            height,
            ExtendedColorType::Rgb8,
        )?;
        if bytes.len() <= max_bytes {
            return Ok(Some(Picture { mime: "image/jpeg", bytes }));
        }
    }
    Ok(None)
}
