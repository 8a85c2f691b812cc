//! The map of motifs by tasks, and the picture of one sequence.

use cellmosaic_dna::motif::letter_track;
use cellmosaic_report::{Canvas, Color, Figure, Font, Ramp, Svg};

use super::{Report, scientific, spelled};
use crate::{Driver, Explanation};

/// The most motifs and tasks in the map, and rows in the table.
const MOST_COLUMNS: usize = 40;
const MOST_TASKS: usize = 200;
const MOST_ROWS: usize = 500;
const CELL: f64 = 18.0;
const TASK_NAMES: f64 = 240.0;
const MOTIF_NAMES: f64 = 190.0;

impl Explanation {
    /// A motif's consensus, with the family or the name of its best match.
    fn label(&self, motif: usize) -> String {
        let known = self.family(motif).or(self.best_match(motif).map(|(known, _)| known.label()));
        spelled(&self.motifs[motif]) + &known.map(|known| format!(" ({known})")).unwrap_or_default()
    }

    /// A heatmap of motifs by tasks. The colour is a driver's importance, and a dot marks a driver that held-out labels
    /// support.
    pub fn map(&self) -> Svg {
        let mut canvas = Canvas::default();
        let columns = self.motifs.len().min(MOST_COLUMNS);
        let rows = self.tasks.len().min(MOST_TASKS);
        let corner = |motif: usize, task: usize| [TASK_NAMES + motif as f64 * CELL, MOTIF_NAMES + task as f64 * CELL];
        let font = Font::sized(11.0);
        for motif in 0..columns {
            let name = format!("{} {}", motif + 1, self.label(motif));
            canvas.text(
                [corner(motif, 0)[0] + CELL / 2.0, MOTIF_NAMES - 5.0],
                &name,
                font.turned(-90.0).within(MOTIF_NAMES - 10.0),
            );
        }
        for task in 0..rows {
            let [left, top] = corner(0, task);
            canvas.text([left - 6.0, top + CELL / 2.0], &self.tasks[task], font.ending().within(TASK_NAMES - 10.0));
            canvas.line(&[[left, top + CELL - 0.5], [corner(columns, task)[0], top + CELL - 0.5]], Color::FAINT, 1.0);
        }
        let largest = self.drivers.iter().map(|driver| driver.importance).fold(0.01, f64::max);
        let square = |canvas: &mut Canvas, [left, top]: [f64; 2], importance: f64, is_supported: bool| {
            canvas.rectangle([left, top], [CELL - 1.0; 2], Ramp::Warm.at(importance / largest));
            if is_supported {
                canvas.circle([left + CELL / 2.0 - 0.5, top + CELL / 2.0 - 0.5], 3.5, Color::INK);
            }
        };
        for driver in self.drivers.iter().filter(|driver| driver.motif < columns && driver.task < rows) {
            let tooltip =
                format!("{}, {}: {}", self.tasks[driver.task], self.label(driver.motif), percent(driver.importance));
            canvas.tooltip(&tooltip, |canvas| {
                square(canvas, corner(driver.motif, driver.task), driver.importance, driver.is_supported())
            });
        }
        let key = [(largest / 4.0, false), (largest / 2.0, false), (largest, false), (0.0, true)];
        for (index, (importance, is_supported)) in key.into_iter().enumerate() {
            let [left, top] = corner(4 * index, rows + 1);
            square(&mut canvas, [left, top], importance, is_supported);
            let words = if is_supported { "q < 0.05".into() } else { percent(importance) };
            canvas.text([left + CELL + 4.0, top + CELL / 2.0], &words, Font::SMALL);
        }
        canvas.finish("Motifs by tasks", corner(columns.max(18) + 1, rows + 3))
    }

    /// The sequence logo of the [`example`](Self::example), in which each letter's height is its contribution to one
    /// task's logit. The sites of that task's motifs are drawn below it.
    pub fn picture(&self) -> Option<Svg> {
        let example = self.example.as_ref()?;
        let sequence = self.ids.position(&example.id);
        let drives =
            |motif: usize| self.drivers.iter().any(|driver| driver.task == example.task && driver.motif == motif);
        let own = self.sites.iter().filter(|site| Some(site.sequence) == sequence && drives(site.motif));
        let marks: Vec<_> = own.map(|site| (self.motifs[site.motif].id(), site.bases.clone())).collect();
        let track = letter_track(&example.codes, example.table.column(example.task), *example.bases.start(), &marks);
        let mut canvas = Canvas::default();
        let [width, height] = track.size();
        let title = format!("{} in {}", example.id, self.tasks[example.task]);
        canvas.text([6.0, 12.0], &title, Font::default().bold().within(width - 12.0));
        canvas.place([0.0, 28.0], &track);
        Some(canvas.finish(&format!("Contribution by base: {title}"), [width, height + 28.0]))
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

impl Report {
    /// Adds the heatmap of motifs by tasks, each task's motifs, their logos, and the contributions of one sequence.
    pub fn explanation(&mut self, explanation: &Explanation) -> &mut Self {
        let Explanation { tasks, motifs, drivers, .. } = explanation;
        self.0.section("Motifs by task");
        if drivers.is_empty() {
            self.0.paragraph("No task's prediction relies on a motif.");
        } else {
            let row = |driver: &Driver| {
                let ratio = |found: crate::Enrichment| {
                    format!(
                        "{:.1} ({:.1} to {:.1})",
                        found.odds_ratio.value, found.odds_ratio.low, found.odds_ratio.high
                    )
                };
                vec![
                    tasks[driver.task].clone(),
                    motifs[driver.motif].id().into(),
                    explanation.label(driver.motif),
                    percent(driver.importance),
                    format!("{:.2}", driver.effect),
                    driver.enrichment.map(ratio).unwrap_or_default(),
                    driver.enrichment.map(|found| scientific(found.q_value)).unwrap_or_default(),
                    explanation
                        .region(driver)
                        .unwrap_or_else(|| format!("{} to {}", driver.bases.start(), driver.bases.end())),
                ]
            };
            let header = ["Task", "Motif", "Consensus", "Importance", "Effect", "Odds ratio", "q", "Where"];
            let is_first = |index: usize| index == 0 || drivers[index - 1].task != drivers[index].task;
            let shown = drivers.iter().enumerate().filter(|(index, driver)| is_first(*index) || driver.is_supported());
            let rows = shown.take(MOST_ROWS).map(|(_, driver)| row(driver)).collect();
            self.0.figures([
                Figure::plot("Which motif drives which task", explanation.map()).with_caption(
                    "Colour is the fraction of a task's predicted positives that is lost when the motif's sites \
                     are shuffled. Only a square with a dot is supported by held-out labels.",
                ),
                Figure::table("Each task's first motif, and those with q < 0.05", &header, rows).with_caption(
                    "The effect is the fall in the logit for one site. The odds ratio is among held-out sequences \
                     of similar base composition.",
                ),
            ]);
        }
        let logo = |motif: usize| {
            let like = explanation
                .best_match(motif)
                .map(|(known, hit)| format!("; like {} (E\u{a0}=\u{a0}{})", known.label(), scientific(hit.e_value)));
            let caption = format!("{} sites{}", motifs[motif].sites(), like.unwrap_or_default());
            Figure::plot(motifs[motif].id(), motifs[motif].logo()).with_caption(caption)
        };
        let caption = "A letter's height is the mean fall in the logit when it is any other base.";
        self.0.gallery((0..motifs.len().min(MOST_COLUMNS)).map(logo));
        self.0.figures(
            explanation.picture().map(|picture| Figure::plot("Contribution by base", picture).with_caption(caption)),
        );
        self
    }
}
