//! Turning a picture file into one that every provider accepts.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gangway_protocol::result::{Image, ImageType};
use image::codecs::jpeg::JpegEncoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, Rgb, RgbImage};

/// A picture is decoded from memory, so a larger file is not worth reading.
pub const MAX_FILE_BYTES: u64 = 64_000_000;

/// Room for a photo of 64 megapixels. A small file can claim far more.
const MAX_DECODED_BYTES: u64 = 200_000_000;

/// Small text is still sharp at this quality.
const JPEG_QUALITY: u8 = 85;

const JPEG_END: &[u8] = b"\xff\xd9";

#[derive(Debug)]
pub struct Picture {
    pub image: Image,
    /// Of the original, turned upright.
    pub width: u32,
    pub height: u32,
    /// Of `image`.
    pub shown_width: u32,
    pub shown_height: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum PictureError {
    #[error("it is not a PNG, JPEG, GIF, WebP or BMP picture")]
    OtherFormat,
    #[error("it has too many pixels to decode")]
    TooLarge,
    #[error("it is damaged or incomplete ({0})")]
    Damaged(ImageError),
}

impl From<ImageError> for PictureError {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Limits(_) => Self::TooLarge,
            other => Self::Damaged(other),
        }
    }
}

/// Whether a file that starts like this claims a format that [`for_model`] reads.
pub fn is_picture(start: &[u8]) -> bool {
    format_of(start).is_some()
}

/// Decodes a picture, turns it upright and fits it to [`Image`]'s limits. An animation gives its first frame.
/// This blocks.
pub fn for_model(bytes: &[u8]) -> Result<Picture, PictureError> {
    let format = format_of(bytes).ok_or(PictureError::OtherFormat)?;
    let (pixels, orientation) = decode(bytes, format)?;
    let (width, height) = (pixels.width(), pixels.height());
    let is_ready = width.max(height) <= Image::MAX_SIDE
        && bytes.len() <= Image::MAX_BYTES
        && orientation == Orientation::NoTransforms;
    let unchanged = |media_type| {
        let image = Image::new(media_type, bytes);
        Ok(Picture { image, width, height, shown_width: width, shown_height: height })
    };
    match format {
        ImageFormat::Png if is_ready => return unchanged(ImageType::Png),
        // This decoder bears a JPEG that stops short, which a provider's may not.
        ImageFormat::Jpeg if is_ready && bytes.ends_with(JPEG_END) => return unchanged(ImageType::Jpeg),
        _ => {}
    }

    let mut shown = shrink(pixels, Image::MAX_SIDE);
    shown.apply_orientation(orientation);
    let (width, height) = if is_sideways(orientation) { (height, width) } else { (width, height) };
    let (image, shown) = encode_to_fit(shown, format)?;
    Ok(Picture { image, width, height, shown_width: shown.width(), shown_height: shown.height() })
}

/// [`for_model`] for a file in base64, which may be broken into lines. `None` if it cannot be read. This blocks.
pub fn from_base64(base64: &str) -> Option<Image> {
    let file = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()?;
    Some(for_model(&file).ok()?.image)
}

fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled)
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation), ImageError> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    // A decoder's limits cover its own buffers, but not the one that it fills.
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

fn is_sideways(orientation: Orientation) -> bool {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

fn shrink(pixels: DynamicImage, max_side: u32) -> DynamicImage {
    match pixels.width().max(pixels.height()) {
        side if side <= max_side => pixels,
        // Filtering keeps text legible at a slight reduction, but needs too much memory for a large picture.
        side if side < 2 * max_side => pixels.resize(max_side, max_side, FilterType::Triangle),
        _ => pixels.thumbnail(max_side, max_side),
    }
}

/// Tries PNG unless the original was lossy already, then JPEG at ever smaller sizes.
fn encode_to_fit(pixels: DynamicImage, original: ImageFormat) -> Result<(Image, DynamicImage), ImageError> {
    let mut file = Vec::new();
    if original != ImageFormat::Jpeg {
        pixels.write_to(Cursor::new(&mut file), ImageFormat::Png)?;
        if file.len() <= Image::MAX_BYTES {
            return Ok((Image::new(ImageType::Png, &file), pixels));
        }
    }
    let mut pixels = on_white(pixels);
    loop {
        file.clear();
        pixels.write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY))?;
        if file.len() <= Image::MAX_BYTES {
            return Ok((Image::new(ImageType::Jpeg, &file), pixels));
        }
        let smaller = pixels.width().max(pixels.height()) * 2 / 3;
        pixels = shrink(pixels, smaller);
    }
}

/// JPEG has no transparency, and merely dropping it would leave black text on black.
fn on_white(pixels: DynamicImage) -> DynamicImage {
    if !pixels.color().has_alpha() {
        return pixels.into_rgb8().into();
    }
    let pixels = pixels.into_rgba8();
    let blend = |x, y| {
        let [red, green, blue, alpha] = pixels.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|colour| (colour * alpha / 255 + 255 - alpha) as u8))
    };
    RgbImage::from_fn(pixels.width(), pixels.height(), blend).into()
}

#[cfg(test)]
mod tests {
    use image::{ImageEncoder, Rgba, RgbaImage};

    use super::*;

    fn file(pixels: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
        let mut file = Vec::new();
        pixels.into().write_to(Cursor::new(&mut file), format).unwrap();
        file
    }

    #[test]
    fn a_png_or_jpeg_that_fits_is_passed_on_and_other_formats_become_png() {
        for (format, media_type) in [(ImageFormat::Png, ImageType::Png), (ImageFormat::Jpeg, ImageType::Jpeg)]
        {
            let file = file(RgbImage::new(30, 20), format);
            assert_eq!(for_model(&file).unwrap().image, Image::new(media_type, &file));
        }
        for format in [ImageFormat::Gif, ImageFormat::WebP, ImageFormat::Bmp] {
            let picture = for_model(&file(RgbImage::new(30, 20), format)).unwrap();
            assert_eq!((picture.image.media_type, picture.shown_width), (ImageType::Png, 30));
        }
    }

    #[test]
    fn a_long_side_is_scaled_down_and_a_short_one_never_to_nothing() {
        for (size, shown) in [((3_000, 30), (2_000, 20)), ((1, 40_000), (1, 2_000))] {
            let picture = for_model(&file(RgbImage::new(size.0, size.1), ImageFormat::Png)).unwrap();
            assert_eq!((picture.width, picture.height), size);
            assert_eq!((picture.shown_width, picture.shown_height), shown);
        }
    }

    #[test]
    fn a_picture_too_heavy_for_png_becomes_a_jpeg_on_white() {
        let mut state = 1_u32;
        let noise = RgbaImage::from_fn(700, 700, |_, _| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            Rgba((state ^ (state >> 16)).to_le_bytes())
        });
        let picture = for_model(&file(noise, ImageFormat::Png)).unwrap();
        assert!(picture.image.media_type == ImageType::Jpeg && picture.image.is_well_formed());
        assert_eq!(on_white(RgbaImage::new(1, 1).into()).as_bytes(), [255; 3]);
    }

    #[test]
    fn a_photo_taken_sideways_is_turned_upright() {
        let turn_right = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
        let mut photo = Vec::new();
        let mut encoder = JpegEncoder::new(&mut photo);
        encoder.set_exif_metadata(turn_right.to_vec()).unwrap();
        encoder.encode_image(&RgbImage::new(30, 20)).unwrap();
        let Picture { width, height, shown_width, shown_height, .. } = for_model(&photo).unwrap();
        assert_eq!([width, height, shown_width, shown_height], [20, 30, 20, 30]);
    }

    #[test]
    fn what_cannot_be_decoded_says_why() {
        let png = file(RgbImage::new(30, 20), ImageFormat::Png);
        let mut vast = file(RgbImage::new(1, 1), ImageFormat::Bmp);
        vast[18..26].copy_from_slice(&[20_000_u32.to_le_bytes(); 2].concat());
        assert!(matches!(for_model(b"plain text"), Err(PictureError::OtherFormat)));
        assert!(matches!(for_model(&png[..45]), Err(PictureError::Damaged(_))));
        assert!(matches!(for_model(&vast), Err(PictureError::TooLarge)));
    }
}
