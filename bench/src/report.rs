//! Tables and the chart.

use std::fmt::Write as _;

use crate::load::Figures;

/// A Markdown table that is printed row by row, as the runs end.
pub fn table(title: &str, columns: &[&str]) {
    println!(
        "\n### {title}\n\n| {} |\n|---|{}",
        columns.join(" | "),
        "--:|".repeat(columns.len() - 1)
    );
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

/// Three digits at most, with thousands marked: no run is steadier than that.
pub fn figure(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        ..999.5 => format!("{value:.0}"),
        _ => {
            let unit = 10_f64.powi(value.log10() as i32 - 2);
            let rounded = ((value / unit).round() * unit) as u64;
            format!("{},{:03}", rounded / 1000, rounded % 1000)
        }
    }
}

pub fn times(ratio: f64) -> String {
    format!("{}x", figure(ratio))
}

pub fn rate_and_latency(figures: &Figures) -> [String; 3] {
    [figures.rate(), figures.millis_at(0.5), figures.millis_at(0.99)].map(figure)
}

pub fn median_by<T>(mut runs: Vec<T>, measure: impl Fn(&T) -> f64) -> T {
    runs.sort_by(|a, b| measure(a).total_cmp(&measure(b)));
    runs.swap_remove(runs.len() / 2)
}

pub struct Bar {
    pub name: &'static str,
    pub value: f64,
    /// What it got wrong, if anything.
    pub fault: Option<&'static str>,
}

pub fn chart(panels: &mut [(&str, Vec<Bar>)]) -> String {
    const ROW: usize = 21;
    let (mut body, mut y) = (String::new(), 4);
    for (title, bars) in panels {
        bars.sort_by(|a, b| b.value.total_cmp(&a.value));
        y += ROW + 6;
        let _ = writeln!(
            body,
            r#"<text x="16" y="{y}" font-weight="600" font-size="15">{title}</text>"#
        );
        y += 6;
        let longest = bars.first().map_or(1.0, |bar| bar.value);
        for Bar { name, value, fault } in bars.iter() {
            y += ROW;
            let width = (470.0 * value / longest).max(1.0);
            let colour = match (fault, *name) {
                (Some(_), _) => "#d9a441",
                (None, "cartd") => "#1769aa",
                (None, _) => "#9aa5b1",
            };
            let label =
                figure(*value) + &fault.map(|fault| format!(", but {fault}")).unwrap_or_default();
            let _ = writeln!(
                body,
                r#"<text x="290" y="{y}" text-anchor="end">{name}</text><rect x="300" y="{}" width="{width:.0}" height="15" fill="{colour}"/><text x="{:.0}" y="{y}">{label}</text>"#,
                y - 12,
                width + 306.0
            );
        }
        y += 12;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 840 {y}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#1c2530\">\n\
         <rect width=\"840\" height=\"{y}\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}
