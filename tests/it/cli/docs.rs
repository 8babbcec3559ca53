//! What the README and the docs show really works.

use std::fs;

use weir::client::worker::Worker;

use super::{Shell, local::schema_errors, repository};
use crate::support::{
    process::Process,
    until,
    worker::{Crew, echo},
};

/// Each fenced block, with its language.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.map(|(language, code)| (language.trim().to_owned(), format!("{code}\n"))).collect()
}

/// Does as a page says, on a free port, and gives the number of commands that it ran.
///
/// A YAML block that opens with `# NAME.yaml` is saved under that name. Of a `sh` block, the lines that
/// run weir count; one that should not exit 0 says so in a comment, as in `# exits 3`.
async fn follow(page: &str) -> usize {
    let shell = Shell::new();
    let address = shell.port.address.to_string();
    let (mut server, mut workers, mut count) = (None, Vec::new(), 0);
    for (language, code) in blocks(page) {
        let name = code.lines().next().and_then(|line| line.strip_prefix("# "));
        if let Some(name) = name.filter(|name| language == "yaml" && name.ends_with(".yaml")) {
            shell.write(name, &code);
        }
        let code =
            code.replace("\\\n", " ").replace("localhost:8470", &address).replace("127.0.0.1:8470", &address);
        for line in code.lines().filter(|_| language == "sh") {
            let line = line.replace("cargo run --release ", "cargo run ").replace("cargo run -- ", "weir ");
            let (command, comment) = line.split_once(" # ").unwrap_or((&line, ""));
            let command = command.trim_end_matches([' ', '&']);
            if command.starts_with("cargo run --example echo_worker") {
                workers.push(Crew::start(Worker::new([&shell.url]).serve(echo("demo/Echo"))));
            } else if command.starts_with("weir serve") && !command.contains("postgres") {
                drop(server.take());
                let mut serve = shell.command(&format!("exec {command}"));
                serve.env("WEIR_LISTEN", &address);
                let process = server.insert(Process::spawn(command, serve));
                until("the server to listen", async || {
                    assert_eq!(process.exit_status(), None, "`{command}` has exited");
                    process.log().contains("listening on")
                })
                .await;
            } else if command.starts_with("weir ") && !command.starts_with("weir serve") {
                let code = comment.split_once("exits ").map_or(0, |(_, code)| code[..1].parse().unwrap());
                shell.run(command).await.exits(code);
                count += 1;
            }
        }
    }
    count
}

#[tokio::test]
async fn the_commands_of_the_tutorial_and_the_readme_work() {
    let (tutorial, readme) = tokio::join!(follow("docs/tutorial.md"), follow("README.md"));
    assert!(tutorial + readme >= 15, "only {tutorial} and {readme} commands were found");
}

#[tokio::test]
async fn every_whole_definition_is_valid() {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let docs = docs.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    let mut count = 0;
    for page in docs.chain(["README.md".to_owned()]) {
        let is_whole = |(language, code): &(String, String)| {
            let bodies = ["pipeline", "flow", "children", "component", "stateMachine"];
            let has = |key: &str| match language.as_str() {
                "yaml" => code.lines().any(|line| line.starts_with(&format!("{key}:"))),
                "json" => code.starts_with('{') && code.contains(&format!("\"{key}\": [")),
                _ => false,
            };
            (has("name") || code.contains("\"name\":")) && bodies.into_iter().any(has)
        };
        // A page's definitions may nest each other.
        let (shell, mut files) = (Shell::new(), Vec::new());
        for (_, source) in blocks(&page).into_iter().filter(is_whole) {
            count += 1;
            let file = format!("{}-{count}.yaml", page.replace('/', "-"));
            assert_eq!(schema_errors(&source), [""; 0], "{page}:\n{source}");
            shell.write(&file, &source);
            files.push(file);
        }
        if !files.is_empty() {
            shell.ok(&format!("weir check {}", files.join(" "))).await;
        }
    }
    assert!(count >= 7, "only {count} definitions were found");
}
