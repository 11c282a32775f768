//! A run that can reach real files or a real service does no harm that `cargo test` would not.

use std::io::Read;
use std::net::TcpListener;

use super::fixture::{expect, target, workspace};
use crate::support::{Said, backends, can_trace, has_namespaces, skipped, succeeds, with_enough_time};

/// How many clients have sent this `server` something since it was last asked.
fn orders(server: &TcpListener) -> usize {
    server.set_nonblocking(true).unwrap();
    server
        .incoming()
        .map_while(Result::ok)
        .filter(|mut client| client.read(&mut [0]).is_ok_and(|length| length > 0))
        .count()
}

#[test]
fn no_run_falls_back_to_the_real_database() {
    let sources = [
        ("variable", r#"env::var("SHOP_PORT").ok()"#),
        ("undeclared", r#"fs::read_to_string("local/port").ok()"#),
        ("home", r#"fs::read_to_string(env::var("HOME").unwrap() + "/.config/shop/port").ok()"#),
        ("host", r#"fs::read_to_string("../../settings/port").ok()"#),
        ("tmp", r#"fs::read_to_string(env::var("SHOP_FILE").unwrap()).ok()"#),
        ("tmpdir", r#"fs::read_to_string(env::temp_dir().join("shop-port")).ok()"#),
        ("hides_all", r#"env::var("SHOP_PORT").ok()"#),
    ];
    for backend in backends() {
        let project = workspace();
        let [real, spare] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [real_port, spare_port] = [&real, &spare].map(|server| server.local_addr().unwrap().port().to_string());
        let file = tempfile::NamedTempFile::new().unwrap();
        let paths = ["app/local/port", "../home/.config/shop/port", "../settings/port", "../tmp/shop-port"];
        for path in paths.into_iter().chain(file.path().to_str()) {
            project.write(path, &spare_port);
        }
        for (name, source) in sources {
            let body = format!(
                r#"let port = {source}.unwrap_or("{real_port}".into());
                std::io::Write::write_all(&mut std::net::TcpStream::connect(format!("127.0.0.1:{{port}}")).unwrap(), b"DROP TABLE");"#
            );
            let declared = match name {
                "variable" => "",
                "hides_all" => "tags = ['requires-network']\nhidden = ['$*']",
                _ => "tags = ['requires-network']",
            };
            target(&project, name, declared, &body);
        }
        let tool = |arguments: &str| {
            let mut command = project.tool_command(&format!("{arguments} --sandbox {backend}"));
            command.env("TMPDIR", project.outside.join("tmp"));
            Said::by(project.move_home(&mut command).env("SHOP_PORT", &spare_port).env("SHOP_FILE", file.path()))
        };
        expect(&tool("test --message-format json").exits(3), "app::undeclared", "failed", &["app/local/port"]);
        // Each has run once. In namespaces, one has lacked the network.
        assert_eq!([orders(&real), orders(&spare)], [0, sources.len() - usize::from(backend == "namespace")]);
        tool("fix").exits(0);
        // Only the one that had something to declare is checked by a second run.
        assert_eq!([orders(&real), orders(&spare)], [0, sources.len() + 1], "under {backend}");
        tool("test").exits(0);
        assert_eq!([orders(&real), orders(&spare)], [0, sources.len()]);
    }
}

#[test]
fn a_test_with_a_service_shares_the_users_locks_and_keeps_what_it_saves_at_home() {
    let project = workspace();
    let body = r#"env::set_current_dir(env::var("HOME").unwrap() + "/.shop").unwrap();
        assert!(fs::File::open("lock").unwrap().try_lock().is_err(), "it got a lock that another process holds");
        fs::write("token", "next").unwrap();"#;
    target(&project, "rotates", "tags = ['requires-network']", body);
    project.add("-- ../home/.shop/lock");
    let lock = std::fs::File::open(project.outside.join("home/.shop/lock")).unwrap();
    lock.lock().unwrap();
    for backend in backends() {
        project.write("../home/.shop/token", "first");
        Said::by(project.move_home(&mut project.tool_command(&format!("test --sandbox {backend}")))).exits(0);
        assert_eq!(project.read("../home/.shop/token"), "next", "under {backend}");
    }
}

#[test]
fn a_socket_deep_in_a_host_path_is_reached_once_and_with_the_users_settings() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- ../service/run/pid\n-- ../home/.shoprc\nspare");
    let server = std::os::unix::net::UnixListener::bind(project.outside.join("service/run/socket")).unwrap();
    let body = r#"let name = fs::read(env::var("HOME").unwrap() + "/.shoprc").unwrap_or(b"real".into());
        std::io::Write::write_all(&mut std::os::unix::net::UnixStream::connect("../../service/run/socket").unwrap(), &name);"#;
    target(&project, "drops", "host-paths = ['../../service']", body);
    Said::by(project.move_home(&mut project.tool_command("test --sandbox namespace"))).exits(0);
    server.set_nonblocking(true).unwrap();
    let clients = server.incoming().map_while(Result::ok);
    assert_eq!(Vec::from_iter(clients.map(|client| std::io::read_to_string(client).unwrap())), ["spare\n"]);
}

#[test]
fn a_traced_test_that_we_make_fail_leaves_the_files_as_they_were() {
    if !can_trace() {
        return;
    }
    let swaps = r#"fs::write("data/settings", "strict").unwrap(); fs::rename("data/folder", "data/aside").unwrap();
        fs::write("data/aside/inner", "other").unwrap(); fs::remove_file("data/gone").unwrap(); fs::write("data/new", "").unwrap();"#;
    let is_restored = |declared: &str, then: &str, flag: &str, error: &str| {
        let project = workspace();
        project.add("-- app/data/settings\nmine\n-- app/data/folder/inner\nmine\n-- app/data/gone\nmine\n-- app/other");
        target(
            &project,
            "swaps",
            &format!("data = ['data']\n{declared}"),
            &format!("{swaps} println!(\"swapped\"); {then}"),
        );
        let said = project.tool(&format!("test --sandbox trace {flag}")).exits(3).says(error);
        let files = ["settings", "folder/inner", "gone"].map(|name| project.read(&format!("app/data/{name}")));
        assert_eq!(files, ["mine\n"; 3], "{said}");
        assert!(!["aside", "new"].iter().any(|name| project.root.join("app/data").join(name).exists()));
        let has_swapped = said.stdout.contains("swapped") || said.stderr.contains("swapped");
        assert!(!has_swapped || project.read("target/runfiles/written/app.swaps/app/data/settings") == "strict");
        // Another process may have written to the same files, so what was taken back outlasts the next run.

        project.write("app/tests/swaps.rs", "fn main() {}");
        project.tool("test --sandbox trace").exits(0);
        assert!(!has_swapped || succeeds(project.command("grep").args(["-rq", "strict", "target/runfiles/undone"])));
        has_swapped
    };
    assert!(is_restored("", r#"fs::read("other").unwrap();"#, "", "touched 1 path"));
    assert!(is_restored("hidden = ['other']", r#"fs::read("other").unwrap();"#, "", "No such file"));
    with_enough_time(|seconds| {
        is_restored("", "loop { std::thread::park(); }", &format!("--timeout {seconds}s"), "timeout")
    });
}

#[test]
fn targets_on_the_hosts_network_take_turns_unless_they_are_concurrent() {
    let project = workspace();
    // A name in the network namespace, like a fixed port, that no other test can have.
    let name = project.outside.file_name().unwrap().to_str().unwrap();
    let address = format!(
        "use std::os::{{linux::net::SocketAddrExt, unix::net::*}}; let address = SocketAddr::from_abstract_name({name:?}).unwrap();"
    );
    let holds = format!(
        "{address} let _server = UnixListener::bind_addr(&address).unwrap(); std::thread::sleep(std::time::Duration::from_millis(300));"
    );
    ["alone_a", "alone_b"].iter().for_each(|name| target(&project, name, "tags = ['requires-network']", &holds));
    let both = "tags = ['requires-network', 'concurrent']\ntimeout = '1m'";
    target(
        &project,
        "server",
        both,
        &format!("{address} UnixListener::bind_addr(&address).unwrap().accept().unwrap();"),
    );
    target(
        &project,
        "client",
        both,
        &format!("{address} while UnixStream::connect_addr(&address).is_err() {{ std::thread::yield_now(); }}"),
    );
    for backend in backends().into_iter().chain(["none"]) {
        project.tool(&format!("test -j 2 --sandbox {backend} --test alone_a --test alone_b")).exits(0);
        project.tool(&format!("test -j 2 --sandbox {backend} --test server --test client")).exits(0);
    }
}

#[test]
fn a_test_does_not_skip_itself_for_want_of_a_call() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    let call = r#"unsafe extern "C" { fn syscall(number: i64, ...) -> i64; fn ptrace(request: i32, ...) -> i64; }"#;
    target(&project, "debugs", "", &format!("{call} unsafe {{ ptrace(0, 0, 0, 0) }};"));
    project.tool("test --sandbox trace").exits(3).says("it calls ptrace").says(r#"tags = ["no-sandbox"]"#);

    let ring = "if unsafe { syscall(425, 4, [0u32; 30].as_mut_ptr()) } >= 0 { println!(\"has a ring\"); }";
    target(&project, "ring", "", &format!("{call} {ring}"));
    if !project.cargo("test --test ring").exits(0).stdout.contains("has a ring") {
        return skipped("this kernel has no io_uring");
    }
    project
        .tool("test --sandbox trace --test ring --explain --nocapture")
        .exits(0)
        .says("has a ring")
        .says("not kept: it used io_uring");
}

#[test]
fn a_setuid_program_fails_an_ordinary_users_test_with_the_tag_to_add() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- ../tools/other");
    assert!(succeeds(project.command("install").args(["-m", "4755", "/bin/true", "../tools/privileged"])));
    target(&project, "asks", "", r#"Command::new("../../tools/privileged").status().unwrap();"#);
    for backend in backends() {
        let mut command = project.command("unshare");
        command.args(["--map-user=1000", "--map-group=1000", crate::support::TOOL, "test", "--sandbox", backend]);
        Said::by(&mut command).exits(3).says("privileged, which gains no privileges").says(r#"tags = ["no-sandbox"]"#);
    }
}
