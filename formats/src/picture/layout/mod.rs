//! A layered layout, from left to right, with lines that turn at right angles.
//!
//! Shapes stand in bands, which are stacked, and may lie within another shape.

mod crossings;
mod grid;
mod group;

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use crossings::Gutters;
use group::Group;

/// Nobody reads a larger picture, and the time to lay one out grows with the square of its size.
const MAX_NODES: usize = 2_000;
const MAX_EDGES: usize = 2 * MAX_NODES;
/// The space for the name of a band, at its left, and of a shape that holds others, at its top.
pub const HEADER: i32 = 30;

const BORDER: i32 = 10;

pub type Point = (i32, i32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Rect {
    pub fn right(&self) -> i32 {
        self.x + self.width
    }

    pub fn bottom(&self) -> i32 {
        self.y + self.height
    }

    pub fn middle(&self) -> Point {
        (self.x + self.width / 2, self.y + self.height / 2)
    }

    /// Returns the middle of the top or of the bottom, whichever is nearer to `level`.
    fn facing(&self, level: i32) -> Point {
        let (x, y) = self.middle();
        (x, if level < y { self.y } else { self.bottom() })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let across = self.x < other.right() && other.x < self.right();
        across && self.y < other.bottom() && other.y < self.bottom()
    }

    /// `line` is two points, level or upright.
    pub fn is_cut_by(&self, line: &[Point]) -> bool {
        let ((ax, ay), (bx, by)) = (line[0], line[1]);
        let (width, height) = ((ax - bx).abs(), (ay - by).abs());
        self.overlaps(&Self { x: ax.min(bx), y: ay.min(by), width, height })
    }
}

pub struct Figure {
    pub band: usize,
    /// An earlier shape, which grows to hold this one. No link crosses its border.
    pub within: Option<usize>,
    pub size: (i32, i32),
    pub hint: Hint,
}

/// Where a shape would best stand.
#[derive(Clone, Copy, PartialEq)]
pub enum Hint {
    None,
    /// In the first row, where a link from another band can reach it.
    Top,
    /// Right above the one shape that it leads to.
    Above,
    /// Right below the one shape that leads to it.
    Below,
}

pub struct Drawing {
    pub size: (i32, i32),
    pub bands: Vec<Rect>,
    pub shapes: Vec<Rect>,
    /// For each link, at least two points.
    pub routes: Vec<Vec<Point>>,
}

pub fn check_size(nodes: usize, edges: usize) -> Result<()> {
    if nodes <= MAX_NODES && edges <= MAX_EDGES {
        return Ok(());
    }
    Err(Error::input(format!("a diagram may show {MAX_NODES} nodes and {MAX_EDGES} edges at most"))
        .hint("write a .dot file, or split the plan"))
}

/// The shapes and links of one band, or within one shape.
#[derive(Clone, Default)]
struct Members {
    shapes: Vec<usize>,
    links: Vec<usize>,
}

impl Drawing {
    /// `heights` has the least height of each band.
    pub fn new(heights: &[i32], shapes: &[Figure], links: &[(usize, usize)]) -> Self {
        let bands = heights.len();
        let group_of =
            |shape: usize| shapes[shape].within.map_or(shapes[shape].band, |it| bands + it);
        let senders = crossings::senders(shapes, links);
        let mut members = vec![Members::default(); bands + shapes.len()];
        let mut place = vec![0; shapes.len()];
        for shape in (0..shapes.len()).filter(|shape| !senders.contains_key(shape)) {
            place[shape] = members[group_of(shape)].shapes.len();
            members[group_of(shape)].shapes.push(shape);
        }
        let mut hints: Vec<_> = shapes.iter().map(|shape| shape.hint).collect();
        let (mut gutters, mut crossings) = (Gutters::new(bands), Vec::new());
        for (link, &(from, to)) in links.iter().enumerate() {
            match [from, to].map(|end| shapes[end].band) {
                [a, b] if a == b => members[group_of(from)].links.push(link),
                bands => {
                    crossings.push(gutters.add(link, [from, to], bands));
                    hints[to] = Hint::Top;
                }
            }
        }

        let mut sizes: Vec<_> = shapes.iter().map(|shape| shape.size).collect();
        let mut groups: Vec<_> = members.iter().map(|_| Group::default()).collect();
        for (at, own) in members.iter().enumerate().rev().filter(|(_, it)| !it.shapes.is_empty()) {
            let (own_sizes, hints): (Vec<_>, Vec<_>) =
                own.shapes.iter().map(|&it| (sizes[it], hints[it])).unzip();
            let ends = own.links.iter().map(|&link| (place[links[link].0], place[links[link].1]));
            groups[at] = Group::new(&own_sizes, &hints, &ends.collect::<Vec<_>>());
            if let Some(shape) = at.checked_sub(bands) {
                sizes[shape] = (groups[at].size.0, groups[at].size.1 + HEADER);
            }
        }
        let above =
            |receiver: usize| groups[shapes[receiver].band].shapes[place[receiver]].middle().0;
        let wishes = senders.iter().map(|(&sender, &receiver)| (above(receiver), sender));
        for (x, sender) in wishes.sorted() {
            groups[shapes[sender].band].add_at(x, sizes[sender]);
            members[shapes[sender].band].shapes.push(sender);
        }

        let mut drawing = Self::stack(heights, &groups[..bands], &gutters);
        drawing.shapes = vec![Rect::default(); shapes.len()];
        drawing.routes = vec![Vec::new(); links.len()];
        members
            .iter()
            .zip(&groups)
            .enumerate()
            .for_each(|(at, (own, group))| drawing.put(at, own, group));
        for crossing in &crossings {
            drawing.routes[crossing.link] = crossings::route(&drawing, &crossings, crossing);
        }
        drawing
    }

    fn stack(heights: &[i32], groups: &[Group], gutters: &Gutters) -> Self {
        let width = HEADER + groups.iter().map(|group| group.size.0).fold(200, i32::max);
        let (mut bands, mut y) = (Vec::new(), BORDER);
        for (band, group) in groups.iter().enumerate() {
            let height = group.size.1.max(heights[band]);
            bands.push(Rect { x: crossings::MARGIN, y, width, height });
            y += height + gutters.height(band);
        }
        let size =
            (crossings::MARGIN + width + BORDER, bands.last().map_or(0, Rect::bottom) + BORDER);
        Self { size, bands, shapes: Vec::new(), routes: Vec::new() }
    }

    /// Moves a group to its band, or into its shape.
    fn put(&mut self, at: usize, members: &Members, group: &Group) {
        let (x, y) = match at.checked_sub(self.bands.len()) {
            Some(shape) => (self.shapes[shape].x, self.shapes[shape].y + HEADER / 2),
            None => (self.bands[at].x + HEADER, self.bands[at].middle().1 - group.size.1 / 2),
        };
        for (&shape, rect) in members.shapes.iter().zip(&group.shapes) {
            self.shapes[shape] = Rect { x: rect.x + x, y: rect.y + y, ..*rect };
        }
        for (&link, route) in members.links.iter().zip(&group.routes) {
            self.routes[link] = route.iter().map(|it| (it.0 + x, it.1 + y)).collect();
        }
    }
}

/// Leaves out the points at which a line does not turn.
fn straighten(points: Vec<Point>) -> Vec<Point> {
    let mut corners: Vec<Point> = Vec::new();
    for point in points {
        if let [.., before, last] = corners[..]
            && ((before.0, last.0) == (point.0, point.0)
                || (before.1, last.1) == (point.1, point.1))
        {
            corners.pop();
        }
        corners.push(point);
    }
    corners
}

/// Breaks `text` into lines of at most `width` characters, between words where it can.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in text.split_inclusive([' ', '_', '.', '\n']) {
        for piece in word.chars().collect::<Vec<_>>().chunks(width) {
            let piece = String::from_iter(piece);
            let needs = piece.trim_end().chars().count();
            match lines.last_mut() {
                Some(line) if line.chars().count() + needs <= width => *line += &piece,
                _ => lines.push(piece),
            }
        }
    }
    lines
}
