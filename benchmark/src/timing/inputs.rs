//! Seeded inputs: source code, repositories, prose and pictures.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, ensure};
use deepcode_benchmark::Stage;
use fastrand::Rng;
use image::{DynamicImage, ImageFormat, RgbImage};

use crate::process::tail;

const WORDS: [&str; 24] = [
    "order", "price", "cart", "stock", "refund", "parcel", "coupon", "ledger", "tax", "batch", "route",
    "quota", "account", "invoice", "basket", "shelf", "vendor", "credit", "label", "weight", "region",
    "total", "draft", "token",
];

/// What one file of every repository defines, and no other.
pub const NEEDLE: &str = "reconcile_quarterly_rebates";

fn word(rng: &mut Rng) -> &'static str {
    WORDS[rng.usize(..WORDS.len())]
}

/// Whole Python functions, to at least so many bytes.
pub fn source(seed: usize, bytes: usize) -> String {
    let (mut rng, mut text) = (Rng::with_seed(seed as u64), String::new());
    while text.len() < bytes {
        let ([a, b, c, d], limit) = ([(); 4].map(|()| word(&mut rng)), rng.u32(..100_000));
        text += &format!(
            "def {a}_{b}_{limit}(items, {c}_limit={limit}):\n    \"\"\"Adds up the {d} of each {b} within the {c} limit.\"\"\"\n    \
             kept = [item for item in items if item.{c} <= {c}_limit]\n    return sum(item.{d} for item in kept)\n\n\n"
        );
    }
    text
}

/// Sentences, to at least so many bytes.
pub fn prose(seed: usize, bytes: usize) -> String {
    let (mut rng, mut text) = (Rng::with_seed(seed as u64), String::new());
    while text.len() < bytes {
        let [a, b, c] = [(); 3].map(|()| word(&mut rng));
        text += &format!("The {a} of {b} {} follows its {c}. ", rng.u16(..));
    }
    text
}

/// An answer in Markdown with prose and code, in sections of ten lines.
pub fn markdown(lines: usize) -> String {
    let section = |number| {
        format!(
            "## Step {number}\n\n**Note:** {}\n\n```python\n{}\n```\n",
            prose(number, 60),
            source(number, 1).trim_end()
        )
    };
    (0..lines.div_ceil(10)).map(section).collect()
}

/// Commits so many files of about 2 KB, 25 to a folder.
pub fn generate_repository(stage: &Stage, files: usize) {
    // Git spends most of its time on new objects, so contents recur.
    let contents: Vec<_> = (0..files.min(499)).map(|seed| source(seed, 500 + seed * 6)).collect();
    for (number, content) in (0..files).zip(contents.iter().cycle()) {
        let [folder, file] = [number / 25, number].map(|at| WORDS[at % WORDS.len()]);
        stage.put(format!("packages/p{}/{folder}{}/{file}_{number}.py", number / 1000, number / 25), content);
    }
    plant_needle(stage);
}

pub fn lines_of_source(lines: usize) -> String {
    source(3, lines * 60).split_inclusive('\n').take(lines).collect()
}

/// Gives the count of its files.
pub fn clone_repository(stage: &Stage, origin: &Path) -> Result<usize> {
    let mut clone = stage.program("git");
    clone.args(["-c", "safe.directory=*", "clone", "-q", "--"]).arg(std::path::absolute(origin)?).arg(".");
    let output = clone.output()?;
    ensure!(
        output.status.success(),
        "cannot clone {}: {}",
        origin.display(),
        tail(&String::from_utf8_lossy(&output.stderr))
    );
    plant_needle(stage);
    Ok(stage.program("git").arg("ls-files").output()?.stdout.iter().filter(|byte| **byte == b'\n').count())
}

fn plant_needle(stage: &Stage) {
    stage.put("zeta/quarterly_rebates.py", format!("def {NEEDLE}():\n    pass\n"));
    stage.git_commit();
}

/// The sides of a picture with so many pixels and the shape `wide`:`high`.
fn sides(pixels: usize, wide: f64, high: f64) -> (u32, u32) {
    let unit = (pixels as f64 / wide / high).sqrt();
    ((wide * unit).round().max(1.0) as u32, (high * unit).round().max(1.0) as u32)
}

/// Lines of coloured glyphs with soft edges, on a dark ground.
pub fn screenshot(pixels: usize) -> RgbImage {
    const INKS: [[u8; 3]; 4] = [[212, 212, 212], [110, 170, 240], [214, 157, 100], [130, 190, 120]];
    let (width, height) = sides(pixels, 16.0, 9.0);
    let text = source(0, (height as usize / 30 + 1) * 200);
    let lines: Vec<_> = text.lines().map(str::as_bytes).collect();
    RgbImage::from_fn(width, height, |x, y| {
        let (pane, column, row) = (x / 1920, x % 1920 / 16, y / 30);
        let letter = lines[(row + pane * 7) as usize % lines.len()]
            .get(column as usize)
            .filter(|letter| **letter != b' ');
        let cover = letter.filter(|_| x % 16 < 12 && y % 30 < 21).map_or(0, |letter| {
            let shape = u64::from(*letter).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (shape >> (y % 30 / 3 * 4 + x % 16 / 3) & 1) as u32 * [3, 8, 6][(x % 16 % 3) as usize]
        });
        INKS[(column / 9 + row) as usize % INKS.len()]
            .map(|ink| (28 + (u32::from(ink) - 28) * cover / 8) as u8)
            .into()
    })
}

/// Broad gradients under grain.
pub fn photograph(pixels: usize) -> RgbImage {
    let ((width, height), mut rng) = (sides(pixels, 4.0, 3.0), Rng::with_seed(1));
    RgbImage::from_fn(width, height, |x, y| {
        let (across, down) = (x * 200 / width, y * 200 / height);
        [across, down, (across * across + down * down) / 90 % 200]
            .map(|level| level as u8 + rng.u8(..24))
            .into()
    })
}

pub fn encode(picture: impl Into<DynamicImage>, format: ImageFormat) -> Result<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format)?;
    Ok(file.into_inner())
}
