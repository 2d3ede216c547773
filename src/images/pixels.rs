//! Decoded pixels: cropping, scaling and turning, on every core.

use std::sync::Mutex;

use anyhow::Result;
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, MulDiv, PixelType, ResizeAlg, ResizeOptions, Resizer};

use super::geometry::{Region, Size, Turn};

/// Rows to a piece of parallel work: few enough to stay in the processor's cache.
pub(super) const BAND_ROWS: usize = 64;

/// Eight bits a channel: grey or RGB, with alpha last if the count of channels is even.
pub(super) struct Pixels {
    pub width: u32,
    pub height: u32,
    pub channels: usize,
    pub data: Vec<u8>,
}

impl Pixels {
    pub fn size(&self) -> Size {
        (self.width, self.height)
    }

    pub fn row_bytes(&self) -> usize {
        self.width as usize * self.channels
    }

    /// Whether any pixel is less than opaque.
    pub fn is_see_through(&self) -> bool {
        let faded = |row: &[u8]| {
            row.chunks_exact(self.channels).fold(255, |all, pixel| all & pixel[self.channels - 1]) < 255
        };
        self.channels.is_multiple_of(2) && self.data.chunks(self.row_bytes()).any(faded)
    }

    pub fn crop(&mut self, part: Region) {
        let (stride, kept) = (self.row_bytes(), part.width as usize * self.channels);
        for row in 0..part.height as usize {
            let start = (part.y as usize + row) * stride + part.x as usize * self.channels;
            self.data.copy_within(start..start + kept, row * kept);
        }
        self.data.truncate(kept * part.height as usize);
        self.data.shrink_to_fit();
        (self.width, self.height) = (part.width, part.height);
    }

    pub fn resized(mut self, (width, height): Size) -> Result<Self> {
        if self.size() == (width, height) {
            return Ok(self);
        }
        let kind = [PixelType::U8, PixelType::U8x2, PixelType::U8x3, PixelType::U8x4][self.channels - 1];
        // Weighted by alpha, the colour of invisible pixels cannot bleed. In place, it needs no second copy.
        let see_through = self.is_see_through();
        if see_through {
            let mut whole = Image::from_slice_u8(self.width, self.height, &mut self.data, kind)?;
            MulDiv::new().multiply_alpha_inplace(&mut whole)?;
        }
        let source = ImageRef::new(self.width, self.height, &self.data, kind)?;
        let options =
            ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom)).use_alpha(false);
        let (stride, full_height) = (width as usize * self.channels, f64::from(self.height));
        let mut data = vec![0; stride * height as usize];
        let results = in_parallel(data.chunks_mut(stride * BAND_ROWS), |index, band| -> Result<()> {
            let (first, rows) = (index * BAND_ROWS, band.len() / stride);
            // In whole 1/1024ths, the last band's top and height add up to exactly the picture's.
            let edge = |row: usize| (row as f64 * full_height / f64::from(height) * 1024.0).round() / 1024.0;
            let options =
                options.crop(0.0, edge(first), f64::from(self.width), edge(first + rows) - edge(first));
            let mut band = Image::from_slice_u8(width, rows as u32, band, kind)?;
            Resizer::new().resize(&source, &mut band, &options)?;
            if see_through {
                MulDiv::new().divide_alpha_inplace(&mut band)?;
            }
            Ok(())
        });
        results.into_iter().collect::<Result<()>>()?;
        Ok(Self { width, height, channels: self.channels, data })
    }

    /// Takes RGB or RGBA.
    pub fn turned(self, turn: Turn) -> Self {
        if turn == Turn::default() {
            return self;
        }
        let data = if self.channels == 3 { self.turned_data::<3>(turn) } else { self.turned_data::<4>(turn) };
        let (width, height) = turn.size(self.size());
        Self { width, height, data, ..self }
    }

    fn turned_data<const N: usize>(&self, turn: Turn) -> Vec<u8> {
        let (width, height) = (self.width as isize, self.height as isize);
        let (left, across) = if turn.mirror_x { (width - 1, -1) } else { (0, 1) };
        let (top, down) = if turn.mirror_y { ((height - 1) * width, -width) } else { (0, width) };
        let (across, down, row_length) =
            if turn.swap { (down, across, height) } else { (across, down, width) };
        let (source, row_length) = (self.data.as_chunks::<N>().0, row_length as usize);
        let mut turned = vec![[0; N]; source.len()];
        in_parallel(turned.chunks_mut(row_length * BAND_ROWS), |index, band| {
            for (y, row) in band.chunks_mut(row_length).enumerate() {
                let start = left + top + (index * BAND_ROWS + y) as isize * down;
                for (x, pixel) in row.iter_mut().enumerate() {
                    *pixel = source[(start + x as isize * across) as usize];
                }
            }
        });
        turned.into_flattened()
    }
}

/// Calls `work` with each piece and its index, on up to four threads. Results keep their order.
pub(super) fn in_parallel<P: Send, R: Send>(
    pieces: impl ExactSizeIterator<Item = P> + Send,
    work: impl Fn(usize, P) -> R + Sync,
) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4).min(pieces.len());
    let (pieces, results) = (Mutex::new(pieces.enumerate()), Mutex::new(Vec::new()));
    let next = || pieces.lock().ok()?.next();
    let drain = || {
        while let Some((index, piece)) = next() {
            let result = work(index, piece);
            if let Ok(mut results) = results.lock() {
                results.push((index, result));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(drain);
        }
        drain();
    });
    let mut results = results.into_inner().unwrap_or_default();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
