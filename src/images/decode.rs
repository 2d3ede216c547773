//! Recognises a picture, checks its limits from the header alone, and decodes it.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use image::{ImageDecoder, ImageFormat, ImageReader};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::geometry::{self, MAX_SENT_SIDE, Region, Size, Turn};
use super::pixels::Pixels;
use super::scale::scale_rows;

pub const MAX_BYTES: u64 = 20 << 20;
const MAX_SIDE: u32 = 8192;
const MAX_PIXELS: u64 = 64_000_000;

/// DeepSeek scales anything larger down to about this.
const PIXELS_SEEN: usize = 1_700_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Png,
    Jpeg,
    WebP,
    Gif,
}

impl Format {
    pub fn named(path: &Path) -> Option<Self> {
        Self::of(ImageFormat::from_path(path).ok()?)
    }

    fn of(format: ImageFormat) -> Option<Self> {
        match format {
            ImageFormat::Png => Some(Self::Png),
            ImageFormat::Jpeg => Some(Self::Jpeg),
            ImageFormat::WebP => Some(Self::WebP),
            ImageFormat::Gif => Some(Self::Gif),
            _ => None,
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Jpeg => "jpg",
            Self::WebP => "webp",
            Self::Gif => "gif",
        }
    }
}

/// A picture whose header is within the limits.
pub(super) struct Source<'a> {
    pub format: Format,
    /// As stored, before `turn`.
    pub size: Size,
    pub turn: Turn,
    decoder: Decoder<'a>,
}

/// PNG and JPEG go straight to the decoders behind `image`, which can drop 16-bit depth and scale as they go.
enum Decoder<'a> {
    Png(Box<png::Decoder<Cursor<&'a [u8]>>>),
    Jpeg(Box<JpegDecoder<ZCursor<&'a [u8]>>>),
    Other(Box<dyn ImageDecoder + 'a>),
}

impl<'a> Source<'a> {
    pub fn open(bytes: &'a [u8], name: &str) -> Result<Self> {
        ensure!(!bytes.is_empty(), "the file is empty");
        ensure!(
            bytes.len() as u64 <= MAX_BYTES,
            "it is larger than 20 MiB; scale it down or save it as JPEG"
        );
        let Some(format) = image::guess_format(bytes).ok().and_then(Format::of) else {
            bail!("it is {}; only PNG, JPEG, WebP and GIF can be read", other_content(bytes));
        };
        if let Some(named) = Format::named(Path::new(name)).filter(|named| *named != format) {
            let (named, real) = (named.extension(), format.extension());
            bail!("it is named as .{named} but holds a .{real} picture; copy or rename it to end in .{real}");
        }
        let (decoder, size) = header(bytes, format).map_err(damaged)?;
        let (width, height) = size;
        ensure!(width > 0 && height > 0, "it has no pixels");
        ensure!(
            width.max(height) <= MAX_SIDE && u64::from(width) * u64::from(height) <= MAX_PIXELS,
            "it is {width}x{height}, and the limits are {MAX_SIDE} a side and 64 million pixels; \
             scale it down or cut it into parts"
        );
        Ok(Self { format, size, turn: Turn::from_exif(orientation(bytes).unwrap_or(1)), decoder })
    }

    /// The pixels of `part` or of the whole, and the ICC profile. The whole may come already reduced.
    pub fn decode(self, part: Option<Region>) -> Result<(Pixels, Option<Vec<u8>>)> {
        let decoded = match self.decoder {
            Decoder::Png(decoder) => decode_png(*decoder, part.is_none()),
            Decoder::Jpeg(decoder) => decode_jpeg(*decoder, self.size, part.is_none()),
            Decoder::Other(decoder) => decode_other(decoder),
        };
        let (mut pixels, profile) = decoded.map_err(damaged)?;
        if let Some(part) = part {
            pixels.crop(part);
        }
        Ok((pixels, profile))
    }
}

fn damaged(cause: anyhow::Error) -> anyhow::Error {
    anyhow!("the picture is corrupt or cut short ({})", cause.to_string().trim())
}

fn header(bytes: &[u8], format: Format) -> Result<(Decoder<'_>, Size)> {
    Ok(match format {
        Format::Png => {
            let mut decoder = png::Decoder::new(Cursor::new(bytes));
            let size = decoder.read_header_info()?.size();
            (Decoder::Png(Box::new(decoder)), size)
        }
        Format::Jpeg => {
            // Cameras write sloppy headers, but an error in the pixel data would be shown as if it were real.
            let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
            let options = options.jpeg_set_out_colorspace(ColorSpace::RGB);
            let mut decoder =
                JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
            decoder.decode_headers()?;
            decoder.set_options(options.set_strict_mode(true));
            let size = decoder.info().map_or((0, 0), |info| (info.width.into(), info.height.into()));
            (Decoder::Jpeg(Box::new(decoder)), size)
        }
        Format::WebP | Format::Gif => {
            let decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
            let size = decoder.dimensions();
            (Decoder::Other(Box::new(decoder)), size)
        }
    })
}

fn decode_png(
    mut decoder: png::Decoder<Cursor<&[u8]>>,
    may_reduce: bool,
) -> Result<(Pixels, Option<Vec<u8>>)> {
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    let mut reader = decoder.read_info()?;
    let (size, channels) = (reader.info().size(), reader.output_color_type().0.samples());
    let profile = reader.info().icc_profile.as_deref().map(<[u8]>::to_vec);
    if may_reduce && geometry::fit(size) != size && !reader.info().interlaced {
        let pixels = scale_rows(size, channels, geometry::fit(size), |row| {
            ensure!(reader.read_row(row)?.is_some(), "rows are missing");
            Ok(())
        })?;
        // Reading on checks the last checksum.
        reader.next_row()?;
        return Ok((pixels, profile));
    }
    let mut data = vec![0; reader.output_buffer_size().unwrap_or_default()];
    let frame = reader.next_frame(&mut data)?;
    ensure!((frame.width, frame.height) == size, "its size does not match its header");
    Ok((Pixels { width: size.0, height: size.1, channels, data }, profile))
}

fn decode_jpeg(
    mut decoder: JpegDecoder<ZCursor<&[u8]>>,
    size: Size,
    may_reduce: bool,
) -> Result<(Pixels, Option<Vec<u8>>)> {
    // The decoder can leave out fine detail as it goes, which costs far less than scaling afterwards.
    let (width, height) = geometry::fit(size);
    let wanted = PIXELS_SEEN.min(width as usize * height as usize);
    let scales = [JpegScale::Quarter, JpegScale::ThreeEighths, JpegScale::Half];
    let reduced = scales
        .into_iter()
        .filter(|_| may_reduce && size.0.max(size.1) > MAX_SENT_SIDE)
        .filter_map(|scale| Some((scale, decoder.scaled_dimensions(scale)?)))
        .find(|(_, (width, height))| width * height >= wanted);
    let ((width, height), data) = match reduced {
        Some((scale, (width, height))) => {
            let mut data = vec![0; width * height * 3];
            decoder.decode_scaled_into(scale, &mut data)?;
            ((width as u32, height as u32), data)
        }
        None => (size, decoder.decode()?),
    };
    ensure!(data.len() == width as usize * height as usize * 3, "its size does not match its header");
    Ok((Pixels { width, height, channels: 3, data }, decoder.icc_profile()))
}

/// Of an animation, the first frame.
fn decode_other(mut decoder: Box<dyn ImageDecoder + '_>) -> Result<(Pixels, Option<Vec<u8>>)> {
    let ((width, height), channels) = (decoder.dimensions(), decoder.color_type().channel_count().into());
    let profile = decoder.icc_profile().ok().flatten();
    let mut data = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut data)?;
    Ok((Pixels { width, height, channels, data }, profile))
}

fn orientation(bytes: &[u8]) -> Option<u32> {
    let read = exif::Reader::new().continue_on_error(true).read_from_container(&mut Cursor::new(bytes));
    let exif = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
    exif.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}

/// What is often found under a picture's name.
fn other_content(bytes: &[u8]) -> String {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(512)]).to_lowercase();
    let signs = [
        ("ftyphei", "a HEIC picture"),
        ("git-lfs", "a Git LFS pointer (run `git lfs pull`)"),
        ("<html", "a web page"),
        ("<svg", "an SVG drawing (read it as text)"),
        ("%pdf", "a PDF"),
    ];
    match (signs.iter().find(|(sign, _)| start.contains(sign)), image::guess_format(bytes)) {
        (Some((_, kind)), _) => kind.to_string(),
        (None, Ok(format)) => format!("a {} picture", format!("{format:?}").to_uppercase()),
        (None, Err(_)) => "not a picture".to_owned(),
    }
}
