//! The message, generated from `proto/build_info.proto` by the test in `tests/generated.rs`.

include!("build_info.rs");
