//! Crops and scales a picture as its rows arrive: one thread reads the next band while others scale theirs.
//!
//! The full-size picture need never be in memory.

use anyhow::{Context, Result};
use fast_image_resize::images::TypedImage;
use fast_image_resize::pixels::{U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use parking_lot::Mutex;

use super::geometry::Size;
use super::pixels::{BAND_ROWS, MOST_THREADS, Pixels, is_see_through};
use crate::protocol::{Region, Text, text};
use crate::workspace::parallel::in_parallel;

/// Sharp enough for small text, with less ringing than Lanczos.
const FILTER: FilterType = FilterType::CatmullRom;

/// How far the filter reaches, in pixels of the result.
const REACH: f64 = 2.0;

pub(super) fn missing_rows() -> Text {
    text!("rows are missing", "缺少部分行")
}

type NextRow<'a> = dyn FnMut(&mut [u8]) -> Result<()> + Send + 'a;

/// Take `part` of a picture of size `whole`, and scale it to `size`.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub whole: Size,
    pub part: Region,
    pub size: Size,
}

impl Plan {
    /// `next_row` fills its argument with each row of the whole in turn, from the top. Grey becomes RGB.
    pub fn on_rows(self, channels: usize, next_row: &mut NextRow) -> Result<Pixels> {
        if channels < 3 {
            let mut grey = vec![0; self.whole.0 as usize * channels];
            return self.on_rows(channels + 2, &mut |row| {
                next_row(&mut grey)?;
                for (pixel, grey) in row.chunks_exact_mut(channels + 2).zip(grey.chunks_exact(channels)) {
                    pixel[channels + 1] = grey[channels - 1];
                    pixel[..3].fill(grey[0]);
                }
                Ok(())
            });
        }
        let Self { whole, part, size } = self;
        let mut full = vec![0; whole.0 as usize * channels];
        (0..part.y).try_for_each(|_| next_row(&mut full))?;
        let next_of_part = |row: &mut [u8]| {
            if part.width == whole.0 {
                return next_row(row);
            }
            next_row(&mut full)?;
            row.copy_from_slice(&full[part.x as usize * channels..][..row.len()]);
            Ok(())
        };
        if size != (part.width, part.height) {
            return scale_rows((part.width, part.height), channels, size, next_of_part);
        }
        let stride = size.0 as usize * channels;
        let mut data = vec![0; stride * size.1 as usize];
        data.chunks_mut(stride).try_for_each(next_of_part)?;
        Ok(Pixels { width: size.0, height: size.1, channels, data })
    }

    pub fn on_buffer(self, channels: usize, data: &[u8]) -> Result<Pixels> {
        let mut rows = data.chunks_exact(self.whole.0 as usize * channels);
        self.on_rows(channels, &mut |row| {
            rows.next().map(|next| row.copy_from_slice(next)).with_context(missing_rows)
        })
    }
}

pub(super) fn scale(pixels: &Pixels, size: Size) -> Result<Pixels> {
    let whole = pixels.size();
    Plan { whole, part: Region::whole(whole), size }.on_buffer(pixels.channels, &pixels.data)
}

fn scale_rows(
    from: Size,
    channels: usize,
    (width, height): Size,
    mut next_row: impl FnMut(&mut [u8]) -> Result<()> + Send,
) -> Result<Pixels> {
    let resize = if channels == 3 { resize::<U8x3> } else { resize::<U8x4> };
    let (source_stride, stride) = (from.0 as usize * channels, width as usize * channels);
    let ratio = f64::from(from.1) / f64::from(height);
    // In whole 1/1024ths, the last band's top and height add up to exactly the picture's.
    let edge = |row: usize| (row as f64 * ratio * 1024.0).round() / 1024.0;
    let margin = (REACH * ratio).ceil() as usize + 1;
    let first_needed = |row: usize| (edge(row) as usize).saturating_sub(margin);

    // The rows that the last window shares with the next.
    let mut shared = Vec::new();
    // Used buffers come back, since clearing fresh memory would hold up the reading.
    let spare = Mutex::new(Vec::<(Vec<u8>, Resizer)>::new());
    let mut read_window = |first: usize, end: usize| -> Result<(Vec<u8>, Resizer)> {
        let (top, bottom) = (first_needed(first), (edge(end) as usize + margin).min(from.1 as usize));
        let (mut window, resizer) = spare.lock().pop().unwrap_or_default();
        window.resize((bottom - top) * source_stride, 0);
        let (known, fresh) = window.split_at_mut(shared.len());
        known.copy_from_slice(&shared);
        fresh.chunks_mut(source_stride).try_for_each(&mut next_row)?;
        window[(first_needed(end) - top) * source_stride..].clone_into(&mut shared);
        Ok((window, resizer))
    };

    let mut data = vec![0; stride * height as usize];
    let mut failed = false;
    let bands = data.chunks_mut(stride * BAND_ROWS).enumerate().map(|(index, band)| {
        let (first, end) = (index * BAND_ROWS, index * BAND_ROWS + band.len() / stride);
        let window = (!failed).then(|| read_window(first, end));
        failed |= matches!(window, Some(Err(_)));
        (first, end, window, band)
    });
    let results = in_parallel(MOST_THREADS, bands, |_, (first, end, window, band)| -> Result<()> {
        let Some((mut window, mut resizer)) = window.transpose()? else { return Ok(()) };
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FILTER))
            .use_alpha(is_see_through(&window, channels))
            .crop(0.0, edge(first) - first_needed(first) as f64, from.0.into(), edge(end) - edge(first));
        resize(&mut resizer, &mut window, from.0, band, width, &options)?;
        spare.lock().push((window, resizer));
        Ok(())
    });
    results.into_iter().collect::<Result<()>>()?;
    Ok(Pixels { width, height, channels, data })
}

fn resize<P: PixelTrait>(
    resizer: &mut Resizer,
    source: &mut [u8],
    source_width: u32,
    result: &mut [u8],
    width: u32,
    options: &ResizeOptions,
) -> Result<()> {
    Ok(resizer.resize_typed(&typed::<P>(source, source_width)?, &mut typed(result, width)?, options)?)
}

/// Typed, because each kind of pixel or image that might be passed costs half a megabyte of code.
fn typed<P: PixelTrait>(rows: &mut [u8], width: u32) -> Result<TypedImage<'_, P>> {
    let height = rows.len() / (width as usize * P::size());
    Ok(TypedImage::from_buffer(width, height as u32, rows)?)
}
