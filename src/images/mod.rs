//! Bytes in, a model-ready image out.

/// A picture that DeepSeek accepts.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub bytes: Vec<u8>,
    pub mime: &'static str,
    pub width: u32,
    pub height: u32,
    /// The upright original's width and height.
    pub original: (u32, u32),
}
