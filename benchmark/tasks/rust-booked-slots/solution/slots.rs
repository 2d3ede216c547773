use std::ops::Range;

/// Booked minutes, as sorted ranges that are never empty, and neither overlap nor touch.
#[derive(Default)]
pub struct Slots(Vec<Range<u32>>);

impl Slots {
    /// Booking an empty range does nothing.
    pub fn book(&mut self, new: Range<u32>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|slot| slot.end < new.start);
        let last = self.0.partition_point(|slot| slot.start <= new.end);
        let merged = self.0.drain(first..last).fold(new, |a, b| a.start.min(b.start)..a.end.max(b.end));
        self.0.insert(first, merged);
    }

    /// Frees exactly these minutes.
    pub fn cancel(&mut self, freed: Range<u32>) {
        if freed.is_empty() {
            return;
        }
        let sides = |slot: &Range<u32>| [slot.start..slot.end.min(freed.start), slot.start.max(freed.end)..slot.end];
        self.0 = self.0.iter().flat_map(sides).filter(|side| !side.is_empty()).collect();
    }

    pub fn booked(&self) -> &[Range<u32>] {
        &self.0
    }
}
