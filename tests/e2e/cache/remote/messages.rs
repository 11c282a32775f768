//! What the server holds after an upload, read by the rules of the specification.

use std::fs;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use prost::Message;

use super::server::Server;
use crate::cache::fixture::{files_in, package};

#[test]
fn each_result_stands_under_a_well_formed_action() {
    let saves = r#"let folder = env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap();
        for name in ["b/x", "a/x", "a/Y"] {
            let file = Path::new(&folder).join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, name).unwrap();
        }"#;
    let project = package(&[("saves", "data = ['data.txt']\nenv.MODE = 'strict'\ntimeout = '90s'", saves)]);
    let Some(server) = Server::start(&project) else { return };
    project.tool(&server.json("--remote-upload -- first")).exits(0);

    fn blob<T: Message + Default>(server: &Server, digest: &Option<api::Digest>) -> T {
        let digest = digest.as_ref().unwrap();
        let bytes = fs::read(server.object("cas", &digest.hash)).unwrap();
        let message = T::decode(&*bytes).unwrap();
        assert_eq!(message.encode_to_vec(), bytes, "it is not canonical");
        message
    }
    let mut tests = 0;
    for entry in files_in(&server.folder.join("actioncache/objects")) {
        let hash = entry.iter().skip(entry.iter().count() - 2).map(|part| part.to_str().unwrap()).collect();
        let action: api::Action = blob(&server, &Some(api::Digest { hash, size_bytes: 0 }));
        let command: api::Command = blob(&server, &action.command_digest);
        assert!(action.salt.starts_with(b"cargo-runfiles remote-v4 ") && action.input_root_digest.is_some());
        if ["inventory", "record"].contains(&&*command.arguments[1]) {
            continue;
        }
        tests += 1;
        assert!(matches!(&command.arguments[..], [_, kind, name] if kind == "pass" && name.contains("saves")));
        assert!(command.environment_variables.is_empty() && command.output_paths.is_sorted());

        let result = api::ActionResult::decode(&*fs::read(entry).unwrap()).unwrap();
        let mut paths = result.output_files.iter().map(|file| &file.path).chain([&result.output_directories[0].path]);
        assert!(paths.all(|path| command.output_paths.contains(path)));
        let tree: api::Tree = blob(&server, &result.output_directories[0].tree_digest);
        let child = |node: &api::DirectoryNode| {
            let place = server.object("cas", &node.digest.as_ref().unwrap().hash);
            let child = tree.children.iter().find(|child| server.place_of(child.encode_to_vec()) == place).unwrap();
            let content = |file: &api::FileNode| server.object("cas", &file.digest.as_ref().unwrap().hash);
            child.files.iter().map(|file| fs::read_to_string(content(file)).unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(
            tree.root.iter().flat_map(|root| &root.directories).flat_map(child).collect::<Vec<_>>(),
            ["a/Y", "a/x", "b/x"]
        );
    }
    assert_eq!(tests, 2, "under the key of its executable, and that of its sources");
    assert!(!server.place_of(project.read("data.txt")).exists(), "inputs are not uploaded");
}
