//! Known secrets as `base64`, `xxd -p`, `od` or a `Basic` header would print them.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use memchr::memmem::Finder;

use super::{Found, Masks};

#[derive(Default)]
pub struct Encoded {
    /// Each form of each value, with the value's mask.
    forms: Vec<(Finder<'static>, String)>,
    /// How many values they are of. Values are only ever added.
    values: usize,
}

impl Encoded {
    pub fn find(&mut self, text: &str, masks: &Masks) -> Found<'_> {
        if std::mem::replace(&mut self.values, masks.len()) != masks.len() {
            let finders = |(value, mask): (&String, &String)| {
                forms(value.as_bytes()).map(|form| (Finder::new(&form).into_owned(), mask.clone()))
            };
            self.forms = masks.iter().flat_map(finders).collect();
        }
        // Encoders wrap their lines, and URLs have two other digits.
        let mut digits = text.as_bytes().to_vec();
        digits.retain(|byte| !byte.is_ascii_whitespace());
        for digit in &mut digits {
            *digit = match *digit {
                b'-' => b'+',
                b'_' => b'/',
                other => other,
            };
        }
        let mut places = Vec::new();
        let mut in_text = |range: Range<usize>| {
            if places.is_empty() {
                places.extend((0..text.len()).filter(|at| !text.as_bytes()[*at].is_ascii_whitespace()));
            }
            places[range.start]..places[range.end - 1] + 1
        };
        let mut found = Found::new();
        for (form, mask) in &self.forms {
            found.extend(form.find_iter(&digits).map(|at| (in_text(at..at + form.needle().len()), &**mask)));
        }
        found
    }
}

fn forms(value: &[u8]) -> [String; 5] {
    // Base64 depends on how many bytes came before. A digit that is shared with a neighbour is left out.
    let after = |before: usize| {
        let digits = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], value].concat());
        digits[(before * 8).div_ceil(6)..(before + value.len()) * 8 / 6].to_owned()
    };
    let hex: String = value.iter().map(|byte| format!("{byte:02x}")).collect();
    [after(0), after(1), after(2), hex.to_uppercase(), hex]
}
