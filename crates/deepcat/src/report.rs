//! One HTML page of curves, logos and matches.

mod explanation;

use cellmosaic_core::{Note, Table};
use cellmosaic_dna::scores::align;
use cellmosaic_numeric::{precision_recall_curve, roc_curve};
use cellmosaic_report::{Bar, Bars, Figure, Heatmap, Lines, Page, Ramp, Series, Shading, Unit};
use cellmosaic_train::Epoch;

use crate::{AttentionMap, Dendrogram, Labels, Match, Model, Motif, Prior, Ranged, Reading, Result, Scores};

/// The most tasks, networks or logos that are drawn.
const MOST_CURVES: usize = 60;
const MOST_LOGOS: usize = 400;
/// The points of a curve are at least this far apart along one axis.
const LEAST_STEP: f64 = 0.01;
/// A position with fewer bits is in lower case in a consensus.
const CLEAR_BITS: f64 = 0.7;

/// A report that is built section by section. The page has no scripts and loads nothing.
#[derive(Clone, Debug)]
pub struct Report(Page);

fn shown(area: Option<Ranged>) -> String {
    area.map_or_else(|| "not defined".into(), |area| area.to_string())
}

/// Most thresholds lie among the negatives, so thinning by number would lose the part of a curve that matters.
fn thinned(mut curve: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    let end = curve.pop();
    curve.dedup_by(|point, kept| (0..2).all(|axis| (point[axis] - kept[axis]).abs() < LEAST_STEP));
    curve.into_iter().chain(end).collect()
}

pub(crate) fn spelled(motif: &Motif) -> String {
    let case = |(letter, bits): (char, f64)| if bits < CLEAR_BITS { letter.to_ascii_lowercase() } else { letter };
    motif.consensus().chars().zip(motif.information(Prior::default())).map(case).collect()
}

/// With a true minus sign, at which a line does not break.
fn scientific(value: f64) -> String {
    format!("{value:.1e}").replace('-', "−")
}

fn chart(title: &str, [x_title, y_title]: [&str; 2], series: Vec<Series>) -> Figure {
    Figure::plot(title, Lines { series, x_title: x_title.into(), y_title: y_title.into() }.svg())
}

fn bars(title: &str, scores: &Scores, area: impl Fn(&crate::Areas) -> Option<Ranged>) -> Figure {
    let bar = |task: &crate::TaskScore| {
        area(&task.areas)
            .map(|Ranged { value, low, high }| Bar { interval: Some([low, high]), ..Bar::new(&task.task, value) })
    };
    Figure::plot(title, Bars { bars: scores.tasks.iter().filter_map(bar).collect(), unit: Unit::Plain }.svg())
}

impl Report {
    /// An empty page with this heading and these notes.
    pub fn new(title: &str, subtitle: &str, notes: &[Note]) -> Self {
        let mut page = Page::new(title, subtitle);
        page.notes(notes);
        Self(page)
    }

    /// Adds the scores of the test sequences, by task, and their ROC and precision–recall curves.
    ///
    /// # Errors
    /// If a labelled sequence or task has no prediction.
    pub fn scores(&mut self, labels: &Labels, predictions: &Table, scores: &Scores) -> Result<&mut Self> {
        let predictions = align(labels, predictions)?;
        let curves = |curve: fn(&[bool], &[f64]) -> Vec<[f64; 2]>| {
            let series = |task: usize| {
                let (rows, present) = labels.known(task);
                let scores: Vec<f64> = rows.into_iter().map(|row| predictions[(row, task)]).collect();
                let points = thinned(curve(&present, &scores));
                Series { name: labels.tasks()[task].clone(), points }
            };
            (0..labels.tasks().len()).filter(|&task| labels.varies(task)).take(MOST_CURVES).map(series).collect()
        };
        let chance = scores.prevalence.map_or_else(|| shown(None), |share| format!("{share:.3}"));
        self.0.section("Scores").numbers(&[
            ("Test sequences", scores.sequences.to_string()),
            ("Mean ROC-AUC", shown(scores.mean.roc_auc)),
            ("Mean average precision", shown(scores.mean.average_precision)),
            ("Average precision by chance", chance),
        ]);
        self.0.paragraph(
            "Ranges are 95% intervals from 300 bootstrap resamples of the test sequences. Tasks with only one \
             class there are left out.",
        );
        self.0.figures([
            chart("ROC curves", ["False positive rate", "True positive rate"], curves(roc_curve)),
            chart("Precision–recall curves", ["Recall", "Precision"], curves(precision_recall_curve)),
            bars("ROC-AUC", scores, |areas| areas.roc_auc),
            bars("Average precision", scores, |areas| areas.average_precision),
        ]);
        Ok(self)
    }

    /// Adds a table of the mean scores of several models, or of the parts of one.
    pub fn comparison(&mut self, title: &str, models: &[(&str, &Scores)]) -> &mut Self {
        let row = |(name, scores): &(&str, &Scores)| {
            vec![(*name).into(), shown(scores.mean.roc_auc), shown(scores.mean.average_precision)]
        };
        self.0.figures([Figure::table(title, &["", "ROC-AUC", "Average precision"], models.iter().map(row).collect())]);
        self
    }

    /// Adds the losses of each epoch.
    pub fn training(&mut self, model: &Model) -> &mut Self {
        let losses = |title: &str, loss: fn(&Epoch) -> f64| {
            let series = |(index, history): (usize, &[Epoch])| {
                let points = (1..).zip(history).map(|(number, epoch)| [f64::from(number), loss(epoch)]).collect();
                Series { name: format!("network {}", index + 1), points }
            };
            chart(title, ["Epoch", "Loss"], model.histories().take(MOST_CURVES).enumerate().map(series).collect())
        };
        self.0.section("Training").numbers(&[
            ("Networks", model.histories().len().to_string()),
            ("Their parameters", model.parameters().to_string()),
            ("Weight of the k-mer path", format!("{:.0}%", 100.0 * model.kmer_share())),
        ]);
        self.0.figures([
            losses("Training loss", |epoch| epoch.training).with_caption("Cross-entropy, and any penalty on kernels."),
            losses("Validation loss", |epoch| epoch.validation).with_caption("Cross-entropy. The best epoch is kept."),
        ]);
        self
    }

    /// Adds the dendrogram of the tasks with their `groups` and, if given, each task's joint minus grouped score.
    pub fn tasks(&mut self, tree: &Dendrogram, groups: &[usize], transfer: Option<&Scores>) -> &mut Self {
        let caption = "Average linkage over the training sequences. Colours are groups with networks of their own.";
        let harm = |scores| {
            bars("Joint minus grouped ROC-AUC", scores, |areas| areas.roc_auc)
                .with_caption("Below 0 is negative transfer.")
        };
        let tree = Figure::plot("Dendrogram", tree.svg(groups)).with_caption(caption);
        self.0.section("Tasks").figures([tree].into_iter().chain(transfer.map(harm)));
        self
    }

    /// Adds the logos, best match first, a table of the matches, and the attention.
    pub fn reading(&mut self, reading: &Reading) -> &mut Self {
        let Reading { motifs, kernels, database, matches, attention, .. } = reading;
        let mut numbers = vec![("Kernels", kernels.to_string()), ("With a motif", motifs.len().to_string())];
        let known = |hit: &Match| database.as_ref().map(|database| &database.motifs[hit.target]);
        let best = |index: usize| matches[index].first().and_then(|hit| Some((hit, known(hit)?)));
        let mut order: Vec<usize> = (0..motifs.len()).collect();
        let e_value = |index: &usize| best(*index).map_or(f64::INFINITY, |(hit, _)| hit.e_value);
        order.sort_by(|one, other| e_value(one).total_cmp(&e_value(other)));
        let row = |&index: &usize| {
            let (motif, (hit, target)): (&Motif, (&Match, &Motif)) = (&motifs[index], best(index)?);
            let facing = if hit.reverse { spelled(&target.reverse_complement()) } else { spelled(target) };
            let words = [motif.id(), &spelled(motif), target.id(), target.name(), &facing].map(String::from);
            Some(words.into_iter().chain([hit.e_value, hit.q_value].map(scientific)).collect())
        };
        let logo = |&index: &usize| {
            let like = best(index)
                .map(|(hit, target)| format!("; like {} (E\u{a0}=\u{a0}{})", target.label(), scientific(hit.e_value)));
            let caption = format!("{} sites{}", motifs[index].sites(), like.unwrap_or_default());
            Figure::plot(motifs[index].id(), motifs[index].logo()).with_caption(caption)
        };
        let mut tables = Vec::new();
        if let Some(database) = database {
            let [trained, untrained] = reading.matched();
            let (trained, untrained) =
                (format!("{trained} of {}", motifs.len()), format!("{untrained} of {}", reading.control.len()));
            numbers.extend([("Matching a known motif", trained), ("The same in an untrained network", untrained)]);
            let header = ["Kernel", "Consensus", "Best match", "Name", "Its consensus", "E", "q"];
            let caption = format!(
                "Tomtom against {} motifs, at E < {} and against shuffled decoys. A match is shown on the kernel's strand, and weak positions in \
                 lower case. A kernel that started as a known motif matches trivially.",
                database.motifs.len(),
                database.largest_e_value
            );
            tables
                .push(Figure::table("Matches", &header, order.iter().filter_map(row).collect()).with_caption(caption));
        }
        self.0.section("Motifs").numbers(&numbers).figures(tables).gallery(order.iter().take(MOST_LOGOS).map(logo));
        attention.iter().for_each(|map| self.attention(map));
        self
    }

    pub(crate) fn attention(&mut self, map: &AttentionMap) {
        let middle = |bases: &std::ops::RangeInclusive<usize>| bases.start().midpoint(*bases.end()) as f64;
        let points = map.windows.iter().zip(&map.summary).map(|(bases, &share)| [middle(bases), share]).collect();
        let even = |bases| [middle(bases), 1.0 / (map.windows.len() + 1) as f64];
        let ends = map.windows.first().into_iter().chain(map.windows.last()).map(even).collect();
        let summary = vec![Series { name: "learnt".into(), points }, Series { name: "uniform".into(), points: ends }];
        let mut figures = vec![chart("Attention of the summary token", ["Position", "Mean weight"], summary)];
        if let Some(pairs) = &map.pairs {
            let (names, gap) = (map.names(), map.windows.last().map_or(0, |bases| bases.end() / 10));
            let row = |link: &crate::Link| {
                vec![names[link.from].clone(), names[link.to].clone(), format!("{:.2}", link.enrichment)]
            };
            let rows = map.long_range(gap).iter().take(10).map(row).collect();
            let caption = format!("Between windows at least {gap} bases apart.");
            figures.push(
                Figure::table("Strongest long-range attention", &["From", "To", "Times uniform"], rows)
                    .with_caption(caption),
            );
            let shading = Shading { ramp: Ramp::Cool, unit: Unit::Plain, range: None };
            let heatmap = Heatmap { table: pairs.clone(), shading }.svg();
            figures
                .push(Figure::plot("Attention between windows", heatmap).with_caption("From each row to each column."));
        }
        let caution =
            "This shows where the first network looks, on average. It does not show that two motifs act together.";
        self.0.section("Attention").paragraph(caution).figures(figures);
    }

    /// The report as one HTML document.
    pub fn html(self) -> String {
        self.0.finish()
    }
}
