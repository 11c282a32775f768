//! The committed message is what its `.proto` file generates. `UPDATE_EXPECT=1` rewrites it.

use std::fs;

const COMMITTED: &str = "src/message/build_info.rs";

#[test]
fn the_message_is_generated_from_the_proto_file() {
    let descriptors = protox::compile(["build_info.proto"], ["proto"]).unwrap();
    let mut config = prost_build::Config::new();
    config.out_dir(env!("CARGO_TARGET_TMPDIR")).btree_map(["."]).type_attribute(".", "#[non_exhaustive]");
    config.compile_fds(descriptors).unwrap();
    let generated = fs::read_to_string(concat!(env!("CARGO_TARGET_TMPDIR"), "/build_info.rs")).unwrap();
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(COMMITTED, &generated).unwrap();
    }
    assert_eq!(fs::read_to_string(COMMITTED).unwrap().replace("\r\n", "\n"), generated);
}
