//! From a chart's name to the objects to install: repositories, version ranges, rendering by `helm`,
//! and shaping. Knows nothing of clusters or of a Release's history.

mod helm;
mod index;
mod manifest;
mod range;
mod repository;
mod shape;
mod yaml;

pub use helm::{Capabilities, Helm, RenderError, RenderRequest};
pub use manifest::{FormatError, Manifest};
pub use repository::{Archive, FetchError, Repositories};
pub use shape::{ShapeError, render_name, shape};
