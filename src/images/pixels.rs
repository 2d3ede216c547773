//! Decoded pixels, turning them, and working on them with every core.

use std::sync::Mutex;

use super::geometry::{Size, Turn};

/// Rows to a piece of parallel work: few enough to stay in the processor's cache.
pub(super) const BAND_ROWS: usize = 32;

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

/// Whether any pixel is less than opaque.
pub(super) fn is_see_through(data: &[u8], channels: usize) -> bool {
    fn faded<const N: usize>(data: &[u8]) -> bool {
        data.as_chunks::<N>().0.iter().fold(255, |all, pixel| all & pixel[N - 1]) < 255
    }
    channels == 2 && faded::<2>(data) || channels == 4 && faded::<4>(data)
}

/// Calls `work` with each piece and its index, on up to four threads. Pieces are made one at a time,
/// and results keep their order.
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
