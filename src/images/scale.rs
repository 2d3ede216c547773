//! Scales a picture down as its rows arrive: one thread reads the next band while others scale theirs.
//!
//! The full-size picture need never be in memory.

use anyhow::Result;
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};

use super::geometry::Size;
use super::pixels::{BAND_ROWS, Pixels, in_parallel, is_see_through};

/// Sharp enough for small text, with less ringing than Lanczos.
const FILTER: FilterType = FilterType::CatmullRom;

/// How far the filter reaches, in pixels of the result.
const REACH: f64 = 2.0;

/// `next_row` fills its argument with each row in turn, from the top.
pub(super) fn scale_rows(
    from: Size,
    channels: usize,
    (width, height): Size,
    mut next_row: impl FnMut(&mut [u8]) -> Result<()> + Send,
) -> Result<Pixels> {
    let kind = [PixelType::U8, PixelType::U8x2, PixelType::U8x3, PixelType::U8x4][channels - 1];
    let (source_stride, stride) = (from.0 as usize * channels, width as usize * channels);
    let ratio = f64::from(from.1) / f64::from(height);
    // In whole 1/1024ths, the last band's top and height add up to exactly the picture's.
    let edge = |row: usize| (row as f64 * ratio * 1024.0).round() / 1024.0;
    let margin = (REACH * ratio).ceil() as usize + 1;
    let first_needed = |row: usize| (edge(row) as usize).saturating_sub(margin);

    // The rows that the last window shares with the next.
    let mut shared = Vec::new();
    let mut read_window = |first: usize, end: usize| -> Result<Vec<u8>> {
        let (top, bottom) = (first_needed(first), (edge(end) as usize + margin).min(from.1 as usize));
        let mut window = std::mem::take(&mut shared);
        let known = window.len();
        window.resize((bottom - top) * source_stride, 0);
        window[known..].chunks_mut(source_stride).try_for_each(&mut next_row)?;
        shared = window[(first_needed(end) - top) * source_stride..].to_vec();
        Ok(window)
    };

    let mut data = vec![0; stride * height as usize];
    let mut failed = false;
    let bands = data.chunks_mut(stride * BAND_ROWS).enumerate().map(|(index, band)| {
        let (first, end) = (index * BAND_ROWS, index * BAND_ROWS + band.len() / stride);
        let window = (!failed).then(|| read_window(first, end));
        failed |= matches!(window, Some(Err(_)));
        (first, end, window, band)
    });
    let results = in_parallel(bands, |_, (first, end, window, band)| -> Result<()> {
        let Some(window) = window.transpose()? else { return Ok(()) };
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FILTER))
            .use_alpha(is_see_through(&window, channels))
            .crop(0.0, edge(first) - first_needed(first) as f64, from.0.into(), edge(end) - edge(first));
        let source = ImageRef::new(from.0, (window.len() / source_stride) as u32, &window, kind)?;
        let mut band = Image::from_slice_u8(width, (end - first) as u32, band, kind)?;
        Ok(Resizer::new().resize(&source, &mut band, &options)?)
    });
    results.into_iter().collect::<Result<()>>()?;
    Ok(Pixels { width, height, channels, data })
}

pub(super) fn scale(pixels: Pixels, size: Size) -> Result<Pixels> {
    if pixels.size() == size {
        return Ok(pixels);
    }
    let mut rows = pixels.data.chunks(pixels.row_bytes());
    scale_rows(pixels.size(), pixels.channels, size, |row| {
        rows.next().inspect(|next| row.copy_from_slice(next));
        Ok(())
    })
}
