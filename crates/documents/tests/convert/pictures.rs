//! Scaling pictures.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageEncoder, ImageFormat, RgbImage, RgbaImage};
use turngate_documents::{Refusal, scaled};

const ROOM: usize = 1 << 20;

fn file(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).expect("an encoder");
    bytes.into_inner()
}

fn shown(bytes: &[u8], max_side: u32) -> RgbImage {
    let picture = scaled(bytes, max_side, ROOM).expect("a picture");
    let format = ImageFormat::from_mime_type(picture.mime).expect("a known type");
    image::load_from_memory_with_format(&picture.bytes, format).expect("that type").into_rgb8()
}

#[test]
fn every_format_shrinks_and_none_grows() {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Tiff, WebP};
    for format in [Png, Jpeg, Gif, WebP, Bmp, Tiff] {
        let bytes = file(RgbImage::new(80, 40), format);
        assert_eq!(shown(&bytes, 40).dimensions(), (40, 20));
        assert_eq!(shown(&bytes, 500).dimensions(), (80, 40));
    }
    assert_eq!(shown(&file(RgbImage::new(2, 900), Png), 30).dimensions(), (1, 30));
}

#[test]
fn noise_fits_the_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = RgbImage::from_fn(300, 200, |_, _| [random.u8(..); 3].into());
    let bytes = file(noise, ImageFormat::Png);
    assert!(scaled(&bytes, 300, 5000).unwrap().bytes.len() <= 5000);
    assert_eq!(scaled(&bytes, 300, 10), Err(Refusal::TooLarge));
}

#[test]
fn a_photo_is_turned_upright() {
    let turn_right = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(turn_right.to_vec()).unwrap();
    encoder.encode_image(&RgbImage::new(40, 20)).unwrap();
    assert_eq!(shown(&bytes, 100).dimensions(), (20, 40));
}

#[test]
fn a_drawing_stands_out_from_what_was_transparent() {
    for (ink, background) in [(0, 255), (255, 128)] {
        let mut image = RgbaImage::new(2, 1);
        image.put_pixel(0, 0, [ink, ink, ink, 255].into());
        let image = shown(&file(image, ImageFormat::Png), 100);
        assert_eq!((image[(0, 0)].0, image[(1, 0)].0), ([ink; 3], [background; 3]));
    }
}

#[test]
fn bad_pictures_are_refused() {
    assert_eq!(scaled(b"\0\0\0\x18ftypheic\0\0\0\0", 100, ROOM), Err(Refusal::UnknownPicture));
    let png = file(RgbImage::new(50, 50), ImageFormat::Png);
    assert_eq!(scaled(&png[..png.len() / 2], 100, ROOM), Err(Refusal::Damaged));
    let mut huge = file(RgbImage::new(1, 1), ImageFormat::Gif);
    huge[6..10].fill(0x7f);
    assert_eq!(scaled(&huge, 100, ROOM), Err(Refusal::TooLarge));
}
