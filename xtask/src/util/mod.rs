//! Small tools that know nothing of this product.

pub(crate) mod frame;
pub(crate) mod lifetime;
pub(crate) mod literals;
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
pub(crate) mod name_service;
pub(crate) mod needles;
pub(crate) mod once_map;
#[cfg(target_os = "linux")]
pub(crate) mod own_socket;
pub(crate) mod parallel;
pub(crate) mod permits;
#[cfg(target_os = "linux")]
pub(crate) mod procfs;
pub(crate) mod size;
pub(crate) mod streams;
pub(crate) mod temporary;
pub(crate) mod words;
