//! Each picture format, and the two sides of the size limit.

use anyhow::{Context, Result, ensure};
use deepcode_benchmark::{Reply, Stage};
use image::{GrayImage, ImageFormat, RgbImage, RgbaImage};
use serde_json::json;

use super::case::{CONVERSING, Case, HEADLESS, Input, Trial, case};
use crate::timing::inputs::{encode, photograph, screenshot};
use crate::timing::usage::Sample;

const KILOPIXELS: &str = "thousand pixels";

static FORMATS: Input = Input { unit: KILOPIXELS, sizes: &[1200, 12_000], prepare: write_formats };
static OVERSIZED: Input = Input { unit: KILOPIXELS, sizes: &[100_000], prepare: write_oversized };
static LARGEST: Input = Input { unit: KILOPIXELS, sizes: &[64_000], prepare: write_largest };

pub static CASES: &[Case] = &[
    case("image-png", CONVERSING, &FORMATS, |trial| look(trial, "picture.png")),
    case("image-jpeg", HEADLESS, &FORMATS, |trial| look(trial, "picture.jpg")),
    case("image-webp", HEADLESS, &FORMATS, |trial| look(trial, "picture.webp")),
    case("image-gif", HEADLESS, &FORMATS, |trial| look(trial, "picture.gif")),
    case("image-oversized", HEADLESS, &OVERSIZED, |trial| {
        trial.call("read_image", json!({"file_path": "picture.png"}), "8192")
    })
    .within(100_000, Some(20.0), Some(30.0)),
    case("image-largest", HEADLESS, &LARGEST, |trial| look(trial, "picture.png")).within(
        64_000,
        None,
        Some(600.0),
    ),
];

fn write_formats(stage: &Stage, kilopixels: usize) -> Result<()> {
    let screen: RgbImage = screenshot(kilopixels * 1000);
    for (name, format) in [
        ("picture.png", ImageFormat::Png),
        ("picture.webp", ImageFormat::WebP),
        ("picture.gif", ImageFormat::Gif),
    ] {
        stage.put(name, encode(screen.clone(), format)?);
    }
    stage.put("picture.jpg", encode(photograph(kilopixels * 1000), ImageFormat::Jpeg)?);
    Ok(())
}

/// A small file that would decode to far too much.
fn write_oversized(stage: &Stage, kilopixels: usize) -> Result<()> {
    stage.put(
        "picture.png",
        encode(GrayImage::new(10_000, kilopixels.div_ceil(10) as u32), ImageFormat::Png)?,
    );
    Ok(())
}

/// Bands of colour with transparency, 8,000 pixels wide.
fn write_largest(stage: &Stage, kilopixels: usize) -> Result<()> {
    let (row, height) =
        ((0..8000).flat_map(|x| [(x / 32) as u8, 90, 160, 200]).collect::<Vec<u8>>(), kilopixels.div_ceil(8));
    let picture = RgbaImage::from_raw(8000, height as u32, row.repeat(height))
        .context("the rows do not fill the picture")?;
    stage.put("picture.png", encode(picture, ImageFormat::Png)?);
    Ok(())
}

fn look(trial: &Trial, file: &str) -> Result<Sample> {
    let mut session = trial.start(&["-y"])?;
    let ms = session.step(Reply::call("read_image", json!({"file_path": file})), "")?;
    let request = session.request()?;
    ensure!(request.picture_count == 1, "no picture was sent: {}", request.news());
    session.conclude(ms)
}
