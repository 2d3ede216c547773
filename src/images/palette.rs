//! Finds 256 colours for a screenshot or an icon, or finds that it needs more.
//!
//! Colours that cover real area stay exact, so that white and near-white panels never merge.
//! Only rare ones, the soft edges of letters, may move to a close neighbour. There is no dithering.

use super::pixels::Pixels;

type Colour = [u8; 4];

/// With more than this, it is no low-colour picture.
const MAX_DISTINCT: usize = 1 << 14;

/// A colour with this share of the pixels is kept exactly.
const EXACT_ONE_IN: usize = 2000;

pub(super) struct Indexed {
    pub colours: Vec<Colour>,
    pub indices: Vec<u8>,
}

/// `tolerances` are the changes to a channel that may be tried, smallest first.
pub(super) fn index(pixels: &Pixels, tolerances: &[u8]) -> Option<Indexed> {
    let census = if pixels.channels == 3 { Census::of::<3>(pixels)? } else { Census::of::<4>(pixels)? };
    let mut commonest = census.counts.clone();
    commonest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let exact_from = census.pixels.len().div_ceil(EXACT_ONE_IN);
    let colours = tolerances.iter().find_map(|tolerance| choose(&commonest, exact_from, *tolerance))?;
    let nearest = |colour: Colour| (0..colours.len()).min_by_key(|index| distance(colours[*index], colour));
    let table: Vec<u8> =
        census.counts.iter().map(|(colour, _)| nearest(*colour).unwrap_or(0) as u8).collect();
    let indices = census.pixels.iter().map(|number| table[usize::from(*number)]).collect();
    Some(Indexed { colours, indices })
}

fn choose(commonest: &[(Colour, usize)], exact_from: usize, tolerance: u8) -> Option<Vec<Colour>> {
    let mut chosen: Vec<Colour> = Vec::new();
    for &(colour, count) in commonest {
        if count >= exact_from || chosen.iter().all(|other| distance(*other, colour) > tolerance) {
            if chosen.len() == 256 {
                return None;
            }
            chosen.push(colour);
        }
    }
    Some(chosen)
}

fn distance(a: Colour, b: Colour) -> u8 {
    (0..4).fold(0, |widest, channel| widest.max(a[channel].abs_diff(b[channel])))
}

/// The distinct colours with their counts, and each pixel as a position in that list.
struct Census {
    counts: Vec<(Colour, usize)>,
    pixels: Vec<u16>,
}

impl Census {
    fn of<const N: usize>(picture: &Pixels) -> Option<Self> {
        const EMPTY: u16 = u16::MAX;
        let source = picture.data.as_chunks::<N>().0;
        let mut census = Self { counts: Vec::new(), pixels: Vec::with_capacity(source.len()) };
        // Open addressing, never over a quarter full. This runs for each change of colour along a row.
        let mut slots = vec![EMPTY; 1 << 16];
        for run in source.chunk_by(|a, b| a == b) {
            let mut colour = [255; 4];
            colour[..N].copy_from_slice(&run[0]);
            let mut slot = (u32::from_le_bytes(colour).wrapping_mul(0x9e37_79b1) >> 16) as u16;
            let number = loop {
                match slots[usize::from(slot)] {
                    EMPTY if census.counts.len() == MAX_DISTINCT => return None,
                    EMPTY => {
                        slots[usize::from(slot)] = census.counts.len() as u16;
                        census.counts.push((colour, 0));
                    }
                    number if census.counts[usize::from(number)].0 == colour => break number,
                    _ => slot = slot.wrapping_add(1),
                }
            };
            census.counts[usize::from(number)].1 += run.len();
            census.pixels.extend(std::iter::repeat_n(number, run.len()));
        }
        Some(census)
    }
}
