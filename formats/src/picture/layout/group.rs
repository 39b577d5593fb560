//! Turns one grid into pixels: the shapes of a band, or those within a shape.

use std::collections::{BTreeMap, HashMap};

use super::grid::Grid;
use super::{Hint, Point, Rect, straighten};

/// The gap between columns, and round the group. Lines change rows in these gaps.
pub const COLUMN_GAP: i32 = 56;
const ROW_GAP: i32 = 30;
/// Leaves room for the label of a small shape.
const MIN_ROW_HEIGHT: i32 = 64;
const MARGIN: i32 = 36;
/// Where the lines that share a gap run, from its middle.
const SLOTS: [i32; 5] = [0, -8, 8, -16, 16];

/// Shapes and routes in pixels, measured from the group's own corner.
#[derive(Default)]
pub struct Group {
    pub size: (i32, i32),
    pub shapes: Vec<Rect>,
    pub routes: Vec<Vec<Point>>,
}

/// Where each column, or each row, starts, and how thick it is.
struct Axis {
    lines: BTreeMap<i32, (i32, i32)>,
    length: i32,
}

impl Axis {
    fn new(needs: impl Iterator<Item = (i32, i32)>, gap: i32, margin: i32) -> Self {
        let mut lines = BTreeMap::<i32, (i32, i32)>::new();
        for (line, need) in needs {
            let thickness = &mut lines.entry(line).or_default().1;
            *thickness = need.max(*thickness);
        }
        let mut next = margin;
        for (start, thickness) in lines.values_mut() {
            *start = next;
            next += *thickness + gap;
        }
        Self { lines, length: next - gap + margin }
    }

    fn middle(&self, line: i32) -> i32 {
        let (start, thickness) = self.lines[&line];
        start + thickness / 2
    }

    /// Returns the middle of the gap after a column, or before it.
    fn gap(&self, line: i32, before: bool) -> i32 {
        let (start, thickness) = self.lines[&line];
        if before { start - COLUMN_GAP / 2 } else { start + thickness + COLUMN_GAP / 2 }
    }
}

/// The part of a line that changes rows in a gap. Those of one shape's end may share their place.
struct Riser {
    rows: (i32, i32),
    end: (usize, bool),
    slot: usize,
}

impl Group {
    /// Adds a shape to a single row, at `middle` or as soon after it as there is room.
    pub fn add_at(&mut self, middle: i32, (width, height): (i32, i32)) {
        let x = (middle - width / 2).max(self.size.0).max(COLUMN_GAP);
        self.shapes.push(Rect { x, y: MARGIN, width, height });
        self.size = (x + width + COLUMN_GAP, self.size.1.max(height + 2 * MARGIN));
    }

    pub fn new(sizes: &[(i32, i32)], hints: &[Hint], links: &[(usize, usize)]) -> Self {
        let Grid { cells, ways } = Grid::new(hints, links);
        let sized = || cells.iter().zip(sizes);
        let widths = sized().map(|(cell, size)| (cell.column, size.0));
        let heights = sized().map(|(cell, size)| (cell.row, size.1.max(MIN_ROW_HEIGHT)));
        let columns = Axis::new(widths, COLUMN_GAP, COLUMN_GAP);
        let rows = Axis::new(heights.chain(ways.iter().map(|way| (way.track, 0))), ROW_GAP, MARGIN);
        let shapes: Vec<_> = sized()
            .map(|(cell, &(width, height))| {
                let (x, y) = (columns.middle(cell.column), rows.middle(cell.row));
                Rect { x: x - width / 2, y: y - height / 2, width, height }
            })
            .collect();

        let mut risers = HashMap::<i32, Vec<Riser>>::new();
        // From a shape to the link's track.
        let mut half = |shape: usize, arrives: bool, track: i32, upright: bool| {
            let (cell, rect, level) = (cells[shape], shapes[shape], rows.middle(track));
            let (x, y) = rect.middle();
            let side = (if arrives { rect.x } else { rect.right() }, y);
            if upright {
                return vec![rect.facing(level), (x, level)];
            } else if cell.row == track {
                return vec![side];
            }
            let gap = columns.gap(cell.column, arrives);
            let (end, rows) = ((shape, arrives), (cell.row.min(track), cell.row.max(track)));
            let others = risers.entry(gap).or_default();
            let clashes = |it: &Riser| it.end != end && it.rows.0 <= rows.1 && rows.0 <= it.rows.1;
            let free = |slot: &usize| !others.iter().any(|it| it.slot == *slot && clashes(it));
            let slot = (0..SLOTS.len()).find(free).unwrap_or(0);
            others.push(Riser { rows, end, slot });
            vec![side, (gap + SLOTS[slot], y), (gap + SLOTS[slot], level)]
        };
        let routes = links.iter().zip(&ways).map(|(&(from, to), way)| {
            if cells[from].column == cells[to].column && way.track == cells[to].row {
                let facing = |shape: usize, other: usize| shapes[shape].facing(shapes[other].y);
                return vec![facing(from, to), facing(to, from)];
            }
            let mut points = half(from, false, way.track, way.upright[0]);
            points.extend(half(to, true, way.track, way.upright[1]).into_iter().rev());
            straighten(points)
        });
        Self { size: (columns.length, rows.length), routes: routes.collect(), shapes }
    }
}
