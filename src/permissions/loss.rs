//! Weighs a deletion that undo cannot take back.

use std::path::{Path, PathBuf};

use super::Rules;
use super::effect::Effect;
use super::need::{Need, Weight};
use super::rule::wildcard;

/// Given the project and a real path: what undo holds no copy of there, and why.
pub type Uncopied = fn(&Path, &Path) -> Vec<(PathBuf, &'static str)>;

/// What tools make, and can make again.
const GENERATED: &str = "build build-* *-build cmake-build-* _build dist dist-* out target bin obj gen generated tmp temp \
                         node_modules vendor pods deps venv .venv .tox .nox *.egg-info *cache* coverage .coverage htmlcov \
                         .nyc_output test-results playwright-report .next .nuxt .output .svelte-kit .turbo .vite .gradle \
                         .build .dart_tool _site zig-out *.pyc *.o *.a *.so *.class *.tsbuildinfo *.log .ds_store";

impl Need<'_> {
    pub fn weigh_loss(&mut self, rules: &Rules) {
        let (Effect::Delete(_), Some((written, real))) = (self.effect, &self.path) else { return };
        let Some(workspace) = rules.workspaces().find(|folder| real.starts_with(folder)) else { return };
        if rules.disk().link(written).is_some() {
            return;
        }
        let lost = (rules.uncopied)(&rules.root, real);
        let precious =
            lost.iter().find(|(path, _)| !is_generated(path.strip_prefix(workspace).unwrap_or(path)));
        // A cache inside a folder of sources is no reason for alarm.
        let Some((path, why)) = precious.or(lost.iter().find(|(path, _)| path == real)) else { return };
        self.undoable = false;
        if self.weight == Weight::Guarded {
            return;
        }
        self.reason = match *why {
            "ignored" => format!("deletes ignored files in {}", rules.show(real)),
            why => format!("deletes {} ({why})", rules.show(path)),
        };
        if precious.is_some() {
            self.weight = Weight::Loss;
        }
    }
}

fn is_generated(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy().to_lowercase());
    names.any(|name| GENERATED.split(' ').any(|pattern| wildcard(pattern, &name)))
}
