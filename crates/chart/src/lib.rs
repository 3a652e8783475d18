//! From a chart's name to the objects to install: repositories, version ranges, rendering by `helm`,
//! and shaping. Knows nothing of clusters or of a Release's history.

mod archive;
mod helm;
mod index;
mod manifest;
mod range;
mod recipe;
mod repository;
mod shape;
pub mod yaml;

pub use archive::Archive;
pub use helm::output::{Documents, released_objects};
pub use helm::{Cluster, Helm, Limits, Occasion, RenderError, RenderRequest};
pub use manifest::{FormatError, Manifest};
pub use recipe::{ChartError, Recipe, Renderer};
pub use repository::{Credentials, FetchError, Repositories};
pub use shape::{Setting, ShapeError, chart_name, render_name, shape_predecessor, warnings};
