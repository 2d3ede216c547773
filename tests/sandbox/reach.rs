//! Ways by which a command could reach past the workspace, or past a rule.

use serde_json::json;

use super::git::verdict;
use super::system::systems;
use crate::engine::bash;
use crate::harness::Reply;

#[test]
fn hooks_and_settings_are_protected_wherever_git_takes_them_from() {
    for system in systems() {
        system.outside(
            "git init -q; git init -q nested; git init -q --separate-git-dir ../apart module
             mkdir scripts; echo old > scripts/check; ln -s ../../scripts/check .git/hooks/pre-push
             git config include.path ../team.config
             printf '\\357\\273\\277[Core]\\r\\n\\thooksPath = \"my hooks\" # ours\\r\\n' > team.config
             mkdir 'my hooks'; git config --global core.hooksPath scripts",
        );
        let files = "'my hooks/pre-commit' team.config scripts/check scripts/pre-commit scripts/build \
                     nested/.git/hooks/pre-commit nested/.git/config module/.git";
        let plant = format!(
            "for file in {files}; do (echo x >> \"$file\") 2>/dev/null && echo $file; done; echo end"
        );
        let text = system.inside("", &plant);
        assert!(text.starts_with("scripts/build\nend\n"), "{text}");
        assert!(system.inside("", "git -C nested config core.fsmonitor x").contains("is protected"));
        assert_eq!(verdict(&system.stage, "echo x > 'my hooks/pre-commit'"), "ask");
        assert_eq!(verdict(&system.stage, "echo x > scripts/build"), "allow");
    }
}

#[test]
fn a_change_does_not_reach_a_hard_link_outside() {
    for system in systems() {
        system.outside(
            "git init -q; mkdir -p ~/cache node_modules/p; echo old | tee ~/cache/{a,b,c} > one
             ln ~/cache/{a,b} node_modules/p; ln ~/cache/c c; ln one two",
        );
        system.stage.put_home("change", "echo new > node_modules/p/b; echo new >> c; echo new > one");
        let file = "node_modules/p/a";
        let edit = json!({"file_path": file, "old_string": "old", "new_string": "new"});
        let read = Reply::call("read", json!({"file_path": file}));
        system.results("accept", "", [read, Reply::call("edit", edit), bash("sh ~/change")]);
        assert_eq!(system.outside("echo $(cat ~/cache/*)"), "old old old");
        assert_eq!(system.outside("echo $(cat node_modules/p/* c two)"), "new new old new new");
    }
}

#[test]
fn a_deny_rule_with_wildcards_binds_scripts() {
    for system in systems() {
        system.outside(
            "mkdir -p data/deep node_modules/p; echo private | tee a.csv data/deep/B.CSV data/deep/id > data/x.lock
             echo public > data/notes; echo package > node_modules/p/c.csv",
        );
        let deny = ["Read(*.csv)", "Read(id)", "Edit(data/*.lock)"];
        system.stage.settings(json!({"permissions": {"deny": deny}}));
        let look = "exec 2>&-; echo x > data/x.lock; cat a.csv data/deep/* data/notes node_modules/p/*; true";
        system.stage.put_home("look", look);
        for mode in ["accept", "yolo"] {
            let [text] = system.results(mode, "", [bash("bash ~/look")]);
            assert!(text.starts_with("public\npackage") && !text.contains("private"), "{mode}: {text}");
            assert_eq!(system.outside("cat data/x.lock"), "private");
        }
        system.stage.put_home("make", "mv data/notes data/deep/new.csv; sleep 0.05");
        let [.., text] =
            system.results("accept", "", ["bash ~/look", "bash ~/make", "bash ~/look"].map(bash));
        assert!(text.contains("package") && !text.contains("public"), "{text}");
    }
}
