fn main() {
    let (mut slots, mut minutes, mut seed) = (slots::Slots::default(), [false; 64], 1u32);
    let mut below = |limit: u32| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 16) % limit
    };
    for _ in 0..5000 {
        let (start, longest, books) = (below(40), 1 + below(24), below(2) == 0);
        let range = start..start + below(longest);
        range.clone().for_each(|minute| minutes[minute as usize] = books);
        if books { slots.book(range) } else { slots.cancel(range) }

        let booked = slots.booked();
        assert!(booked.iter().all(|slot| !slot.is_empty()), "{booked:?}");
        assert!(booked.windows(2).all(|pair| pair[0].end < pair[1].start), "{booked:?}");
        assert!((0..64).filter(|minute| minutes[*minute as usize]).eq(booked.iter().cloned().flatten()), "{booked:?}");
    }
}
