//! Translates the indentation that the model typed into the file's.

use super::fold::is_blank;

pub fn split(line: &str) -> (&str, &str) {
    line.split_at(line.len() - line.trim_start_matches(is_blank).len())
}

pub struct Indentation<'a> {
    /// The model's and the file's, for each matched line.
    known: Vec<(&'a str, &'a str)>,
    tab_width: i64,
    /// The file's columns for two of the model's.
    scale: i64,
    shift: i64,
    uses_tabs: bool,
}

impl<'a> Indentation<'a> {
    /// A rule that explains every `known` pair. `None` means that the model has the nesting wrong.
    ///
    /// `first` is the first line's pair where the model gave it no indentation: it may have moved the whole
    /// block left, or only have begun at the first word.
    pub fn learn(
        first: Option<(&'a str, &'a str)>,
        known: &[(&'a str, &'a str)],
        wanted: &[&str],
        file_uses_tabs: bool,
    ) -> Option<Self> {
        let with_first: Vec<_> = first.iter().chain(known).copied().collect();
        let indented = || with_first.iter().map(|pair| pair.1).filter(|indent| !indent.is_empty());
        let uses_tabs = indented().next().map_or(file_uses_tabs, |_| indented().any(|it| it.contains('\t')));
        let mut rules = Vec::new();
        for (scale, tab_width) in [(2, 4), (2, 2), (2, 8), (2, 3), (4, 4), (1, 4)] {
            for known in [&with_first[..], known] {
                let mut rule = Self { known: known.to_vec(), tab_width, scale, shift: 0, uses_tabs };
                if scale == 2 && known.len() == with_first.len() {
                    rule.shift =
                        known.first().map_or(0, |(typed, real)| rule.width(real) - rule.columns(typed));
                }
                if known.iter().all(|(typed, real)| rule.columns(typed) == rule.width(real))
                    && wanted.iter().all(|typed| rule.columns(typed) >= 0)
                {
                    rules.push(rule);
                }
            }
        }
        let is_ragged = |rule: &Self| {
            let is_whole = |columns: i64| columns % rule.tab_width == 0;
            uses_tabs && !(is_whole(rule.shift) && wanted.iter().all(|typed| is_whole(rule.columns(typed))))
        };
        rules.into_iter().min_by_key(is_ragged)
    }

    pub fn translate(&self, typed: &str) -> String {
        if let Some((_, real)) = self.known.iter().find(|pair| pair.0 == typed) {
            return (*real).to_owned();
        }
        let columns = self.columns(typed).max(0);
        let tabs = if self.uses_tabs { columns / self.tab_width } else { 0 };
        "\t".repeat(tabs as usize) + &" ".repeat((columns - tabs * self.tab_width) as usize)
    }

    fn columns(&self, typed: &str) -> i64 {
        self.width(typed) * self.scale / 2 + self.shift
    }

    fn width(&self, indent: &str) -> i64 {
        indent.chars().map(|c| if c == '\t' { self.tab_width } else { 1 }).sum()
    }
}
