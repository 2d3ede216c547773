//! Contents that a comparison leaves to git.

use super::*;

#[test]
fn only_exact_bytes_are_left_to_git_and_it_runs_nothing() {
    for version in [2, 4] {
        let setup = format!(
            "git init -q; git config filter.rot.clean 'tr a-z n-za-m'; echo '*.txt text' > .gitattributes
            echo '*.rot filter=rot' > ../attributes; git config core.attributesFile $PWD/../attributes
            mkdir d; printf 'a\\r\\n' > crlf.txt; echo abc > a.rot; echo plain > d/plain; echo p2 > d/plain2; echo old > dirty
            sleep 0.05; git add -A; git commit -qm x; git gc -q; git update-index --index-version {version}; echo new > dirty
            git config core.fsmonitor 'touch ran'; git config filter.rot.clean 'touch ran'"
        );
        let bench = Bench::with(&setup, |bench| bench.limits.own_files = 0);
        let start = bench.picture();
        let is_left_to_git = |name: &str| {
            let mut project = Project::new(&bench.store(), &bench.root);
            project.limits = bench.limits;
            let mut tree = tree::Tree::new(manifest::Manifest::default(), None);
            tree.refresh(&project, false);
            tree.manifest.get(name.as_ref()).unwrap().node.blob().is_none()
        };
        assert_eq!(
            ["d/plain", "d/plain2", "crlf.txt", "a.rot", "dirty"].map(is_left_to_git),
            [true, true, false, false, false]
        );
        assert_eq!(bench.command(1, "rm crlf.txt a.rot dirty d/plain; touch d/plain2").len(), 4);
        assert_eq!(bench.back(&[1]), NOTHING);
        assert_eq!(bench.picture(), start);

        bench.command(2, "rm -rf .git");
        bench.command(3, "rm .gitattributes");
        assert_eq!(bench.back(&[3]), NOTHING);
    }
}

#[test]
fn one_command_that_deletes_files_and_the_repository_is_undone() {
    let setup = "git init -q; mkdir d; for f in a b d/c stays; do echo $f > $f; done; sleep 0.05
        git add -A; git commit -qm x; git gc -q
        for n in $(seq 40); do echo $n > d/$n; done; echo loose > loose; sleep 0.05
        for n in $(seq 40); do git add d/$n; git repack -dq; done; git add loose";
    for is_later_conversation in [false, true] {
        let mut bench = Bench::with(setup, |bench| bench.limits.own_files = 1);
        if is_later_conversation {
            bench.undo.warm();
            bench.restart();
        }
        let mut start = bench.picture();
        start.retain(|path, _| !path.starts_with(".git"));
        let changed = bench.command(1, "find . -mindepth 1 ! -name stays -delete");
        assert_eq!(changed.len(), 44);
        assert_eq!(bench.back(&[1]), NOTHING);
        assert_eq!(bench.picture(), start);
    }
}

#[test]
fn a_copy_of_packs_is_cleared_away_once_its_process_is_gone() {
    let mut bench = Bench::new("mkdir -p ../store/undo");
    let lock = fs::File::create(bench.store().join("undo/packs.lock")).unwrap();
    lock.lock_shared().unwrap();
    let copy = bench.store().join("undo/packs.tmp/copy");
    fs::create_dir_all(&copy).unwrap();
    bench.restart();
    assert!(copy.exists());
    lock.unlock().unwrap();
    bench.restart();
    assert!(!copy.exists());
}

#[test]
fn files_left_to_git_are_copied_when_the_repository_is_replaced() {
    let setup = "git init -q; echo a > a; echo b > b; sleep 0.05; git add -A; git commit -qm x; git gc -q";
    let mut bench = Bench::with(setup, |bench| bench.limits.own_files = 0);
    bench.command(1, "rm -rf .git a; git init -q");
    let _killed = bench.begin(2, "killed", &[], true);
    bench.sh("rm b");
    bench.restart();
    bench.restore(&[1, 2], &Selection::All).unwrap();
    assert_eq!([bench.text("a"), bench.text("b")], ["a\n", "b\n"]);
}
