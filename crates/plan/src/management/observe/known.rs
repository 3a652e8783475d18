//! The answer to "is it there?", which may be "we cannot tell".

/// It has no default and makes no `Option`, so whoever reads it says what `Unknown` leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known<'a, T> {
    Present(T),
    /// A read has succeeded, and found nothing.
    Absent,
    /// Holds the cause.
    Unknown(&'a str),
}
