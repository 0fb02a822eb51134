//! One module for each command.

pub mod build_image;
pub mod purge;
pub mod serve;
