use std::ops::Range;

/// Booked minutes, as sorted ranges that are never empty, and neither overlap nor touch.
#[derive(Default)]
pub struct Slots(Vec<Range<u32>>);

impl Slots {
    /// Booking an empty range does nothing.
    pub fn book(&mut self, new: Range<u32>) {
        let at = self.0.partition_point(|slot| slot.end <= new.start);
        match self.0.get_mut(at) {
            Some(slot) if slot.start < new.end => *slot = slot.start.min(new.start)..new.end,
            _ => self.0.insert(at, new),
        }
    }

    /// Frees exactly these minutes.
    pub fn cancel(&mut self, freed: Range<u32>) {
        for slot in &mut self.0 {
            if slot.contains(&freed.start) {
                slot.end = freed.start;
            } else if slot.contains(&freed.end) {
                slot.start = freed.end;
            }
        }
    }

    pub fn booked(&self) -> &[Range<u32>] {
        &self.0
    }
}
