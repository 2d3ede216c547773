//! The race as an SVG: a panel for each figure, and a bar for each agent with a whisker for its range.

use super::Figure;
use crate::table::number;

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 320;
const BAR_WIDTH: f64 = 180.0;
const ROW_HEIGHT: usize = 18;
const TOP: usize = 44;

pub fn draw(figures: &[Figure]) -> String {
    let panel_height = (figures.first().map_or(0, |figure| figure.samples.len()) + 2) * ROW_HEIGHT;
    let (width, height) = (COLUMNS * PANEL_WIDTH + 16, TOP + figures.len().div_ceil(COLUMNS) * panel_height);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="14">The harness alone, with a scripted model. Shorter is better. Bars are medians; whiskers span all rounds.</text>
"##
    );
    for (place, figure) in figures.iter().enumerate() {
        let (x, y) = (16 + place % COLUMNS * PANEL_WIDTH, TOP + place / COLUMNS * panel_height);
        svg += &format!("<g transform=\"translate({x} {y})\">\n{}</g>\n", panel(figure));
    }
    svg + "</svg>\n"
}

fn panel(figure: &Figure) -> String {
    let longest =
        figure.spreads().filter_map(|(_, spread)| Some(spread?.most)).fold(f64::MIN_POSITIVE, f64::max);
    let mut svg = format!("<text y=\"12\" font-weight=\"bold\">{}</text>\n", figure.name);
    for (row, (agent, spread)) in figure.spreads().enumerate() {
        svg += &format!(
            r#"<g transform="translate(66 {})"><text x="-6" y="11" text-anchor="end">{agent}</text>"#,
            (row + 1) * ROW_HEIGHT
        );
        svg += &spread.map_or(r#"<text y="11">–</text>"#.into(), |spread| {
            let [median, least, most] = [spread.median, spread.least, spread.most].map(|value| value / longest * BAR_WIDTH);
            let (colour, label) = (if row == 0 { "#3b5bdb" } else { "#b6bcc6" }, number(spread.median));
            format!(
                r##"<rect width="{median:.1}" height="13" fill="{colour}"/><path d="M{least:.1} 6.5H{most:.1}" stroke="#1f2328"/><text x="{:.1}" y="11">{label}</text>"##,
                most + 4.0
            )
        });
        svg += "</g>\n";
    }
    svg
}
