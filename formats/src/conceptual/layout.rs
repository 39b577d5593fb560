//! Lays a model out, with the sizes that BPMN tools use, and finds room for its labels.

use super::{FlowNode, Gateway, Link, Model, NodeType, joined};
use crate::picture::layout::{Drawing, Figure, Hint, Point, Rect, wrap};

const LINE_HEIGHT: i32 = 14;
const LETTER_WIDTH: i32 = 7;
/// Tools break an outer label at this many letters.
const LABEL_LETTERS: usize = 14;
const NOTE_LETTERS: usize = 28;

pub struct ModelLayout {
    pub drawing: Drawing,
    /// The label's box for each step whose name stands outside it.
    pub step_labels: Vec<Option<Rect>>,
    pub link_labels: Vec<Option<Rect>>,
}

impl ModelLayout {
    pub fn new(model: &Model) -> Self {
        let hint = |at: usize| {
            let decides = |link: &Link| {
                link.to == at
                    && model.steps[link.from].kind == NodeType::Gateway(Gateway::Exclusive)
            };
            match model.steps[at].kind {
                NodeType::Store => Hint::Above,
                NodeType::END if model.links.iter().any(decides) => Hint::Below,
                _ => Hint::None,
            }
        };
        let shapes = model.steps.iter().enumerate().map(|(at, step)| Figure {
            band: step.scope.pool,
            within: step.scope.within,
            size: size(step),
            hint: hint(at),
        });
        let shapes: Vec<_> = shapes.collect();
        let links: Vec<_> = model.links.iter().map(|link| (link.from, link.to)).collect();
        let titles = model.pools.iter().map(|pool| title_height(&pool.name));
        let drawing = Drawing::new(&titles.collect::<Vec<_>>(), &shapes, &links);
        let step_label = |(step, shape): (&FlowNode, &Rect)| {
            let is_outside =
                matches!(step.kind, NodeType::Event(..) | NodeType::Gateway(_) | NodeType::Store);
            (is_outside && !step.name.is_empty()).then(|| beside(&drawing, step, shape))
        };
        let link_labels = model.links.iter().zip(&drawing.routes).map(|(link, route)| {
            (!link.name.is_empty()).then(|| along(route, text_size(&link.name, LABEL_LETTERS)))
        });
        let step_labels = model.steps.iter().zip(&drawing.shapes).map(step_label).collect();
        Self { step_labels, link_labels: link_labels.collect(), drawing }
    }
}

/// A pool's name runs up its left side, on one line if it is not too long.
fn title_height(name: &str) -> i32 {
    (7 * name.chars().count() as i32 + 20).clamp(60, 200)
}

fn text_size(text: &str, letters: usize) -> (i32, i32) {
    let lines: Vec<_> = text.lines().flat_map(|line| wrap(line, letters)).collect();
    let longest = lines.iter().map(|line| line.trim_end().chars().count()).max().unwrap_or(0);
    (LETTER_WIDTH * (longest as i32 + 1), LINE_HEIGHT * lines.len() as i32)
}

fn size(step: &FlowNode) -> (i32, i32) {
    match step.kind {
        NodeType::Event(..) => (36, 36),
        NodeType::Gateway(_) | NodeType::Store => (50, 50),
        NodeType::Note => {
            let (width, height) = text_size(&joined(&step.texts).unwrap_or_default(), NOTE_LETTERS);
            (width + 16, height + 16)
        }
        _ => {
            let longest = step.name.split(' ').map(|word| word.chars().count()).max().unwrap_or(0);
            let letters = longest.clamp(11, 26);
            (8 * letters as i32 + 12, (text_size(&step.name, letters + 2).1 + 24).max(80))
        }
    }
}

/// Places a label under its shape, or wherever no line runs. A gateway's branches hang below it.
fn beside(drawing: &Drawing, step: &FlowNode, shape: &Rect) -> Rect {
    let (width, height) = text_size(&step.name, LABEL_LETTERS);
    let (middle, below, above) = (shape.middle().0, shape.bottom() + 6, shape.y - height - 6);
    let [first, second] =
        if matches!(step.kind, NodeType::Gateway(_)) { [above, below] } else { [below, above] };
    let centred = middle - width / 2;
    let places =
        [(centred, first), (centred, second), (middle + 8, first), (middle - width - 8, first)];
    let places = places.map(|(x, y)| Rect { x, y, width, height });
    let lines = || drawing.routes.iter().flat_map(|route| route.windows(2));
    let others = || drawing.shapes.iter().filter(|other| !other.overlaps(shape));
    let is_free = |place: &Rect| {
        !others().any(|other| other.overlaps(place)) && !lines().any(|line| place.is_cut_by(line))
    };
    places.into_iter().find(is_free).unwrap_or(places[0])
}

/// Places a label beside the start of a line.
fn along(route: &[Point], (width, height): (i32, i32)) -> Rect {
    let ((x, y), next) = (route[0], route[1]);
    let (x, y) = match next.1 - y {
        0 => (x + 4, y - height - 4),
        1.. => (x + 6, y + 14),
        _ => (x + 8, y - height - 8),
    };
    Rect { x, y, width, height }
}
