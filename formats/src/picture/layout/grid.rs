//! Puts a graph on a grid: a column for each layer, and a row for each chain of shapes.
//!
//! Every link that spans columns is given a stretch of one row, its track, on which no shape
//! stands. So no line runs through a shape.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use itertools::Itertools;
use petgraph::graph::DiGraph;
use petgraph::visit::DfsPostOrder;

use super::Hint;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Cell {
    pub column: i32,
    pub row: i32,
}

#[derive(Clone, Copy)]
pub struct Way {
    pub track: i32,
    /// Whether the link leaves, and whether it arrives, through the top or bottom of the shape.
    pub upright: [bool; 2],
}

pub struct Grid {
    pub cells: Vec<Cell>,
    pub ways: Vec<Way>,
}

impl Grid {
    pub fn new(hints: &[Hint], links: &[(usize, usize)]) -> Self {
        let (count, layers) = (hints.len(), Layers::new(hints, links));
        let mut rows = RowPlacer {
            layers: &layers,
            links,
            row: vec![None; count],
            track: vec![None; links.len()],
            taken: BTreeMap::new(),
        };
        let mut starts: Vec<_> = (0..count).collect();
        starts.sort_by_key(|&shape| {
            let is_first = hints[shape] == Hint::Top && layers.arriving[shape].is_empty();
            (!is_first, Reverse(layers.ahead[shape]), layers.hanging[shape].is_empty())
        });
        starts.into_iter().for_each(|start| rows.place_component(start));
        let cell = |(row, &column): (&Option<i32>, _)| Cell { column, row: row.unwrap_or(0) };
        let cells: Vec<_> = rows.row.iter().zip(&layers.column).map(cell).collect();
        let tracks: Vec<_> = (0..links.len()).map(|link| rows.track_of(link, &cells)).collect();
        let ways = rows.ways(&cells, &tracks);
        Self { cells, ways }
    }
}

/// The graph without the links that close a loop, and without the shapes that hang on another.
struct Layers {
    column: Vec<i32>,
    /// The length of the longest path from each shape.
    ahead: Vec<i32>,
    leaving: Vec<Vec<usize>>,
    arriving: Vec<Vec<usize>>,
    /// For each shape, those in the row above it or below it.
    hanging: Vec<Vec<(usize, i32)>>,
}

impl Layers {
    fn new(hints: &[Hint], links: &[(usize, usize)]) -> Self {
        let count = hints.len();
        let degrees = links.iter().flat_map(|&(from, to)| [from, to]).counts();
        let mut hanging = vec![Vec::new(); count];
        let last_first = post_order(count, links);
        let mut rank = vec![0; count];
        last_first.iter().enumerate().for_each(|(at, &shape)| rank[shape] = at);
        let (mut leaving, mut arriving) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (link, &(from, to)) in links.iter().enumerate() {
            let (host, shape, side) = match (hints[from], hints[to]) {
                (Hint::Above, _) => (to, from, -1),
                (_, Hint::Below) => (from, to, 1),
                _ => (from, to, 0),
            };
            let has_room = hanging[host].iter().all(|&(_, taken)| taken != side);
            if side != 0 && degrees[&shape] == 1 && degrees[&host] > 1 && has_room {
                hanging[host].push((shape, side));
            } else if rank[from] > rank[to] {
                leaving[from].push(link);
                arriving[to].push(link);
            }
        }
        let (mut column, mut ahead) = (vec![0; count], vec![0; count]);
        for &shape in last_first.iter().rev() {
            let after = arriving[shape].iter().map(|&link| column[links[link].0] + 1);
            column[shape] = after.max().unwrap_or(0);
        }
        // A side input stands next to the shape that it feeds, not at the far left.
        for &shape in &last_first {
            let next = || leaving[shape].iter().map(|&link| links[link].1);
            column[shape] = next().map(|to| column[to] - 1).min().unwrap_or(column[shape]);
            ahead[shape] = next().map(|to| ahead[to] + 1).max().unwrap_or(0);
        }
        for (host, own) in hanging.iter().enumerate() {
            own.iter().for_each(|&(shape, _)| column[shape] = column[host]);
        }
        Self { column, ahead, leaving, arriving, hanging }
    }
}

/// Walks from the shapes that nothing leads to, so that a loop is cut where it turns back.
fn post_order(count: usize, links: &[(usize, usize)]) -> Vec<usize> {
    let mut graph = DiGraph::<(), (), usize>::default();
    let mut starts: Vec<_> = (0..count).map(|_| graph.add_node(())).collect();
    graph.extend_with_edges(links);
    starts.sort_by_key(|&shape| graph.first_edge(shape, petgraph::Incoming).is_some());
    let (mut walk, mut order) = (DfsPostOrder::empty(&graph), Vec::new());
    for start in starts {
        walk.move_to(start);
        order.extend(std::iter::from_fn(|| walk.next(&graph)).map(|shape| shape.index()));
    }
    order
}

struct RowPlacer<'a> {
    layers: &'a Layers,
    links: &'a [(usize, usize)],
    row: Vec<Option<i32>>,
    track: Vec<Option<i32>>,
    /// The stretches of columns that are in use, by row.
    taken: BTreeMap<i32, Vec<(i32, i32)>>,
}

impl RowPlacer<'_> {
    fn place_component(&mut self, start: usize) {
        if self.row[start].is_some() {
            return;
        }
        let first_row = self.taken.last_key_value().map_or(0, |(row, _)| row + 1);
        let mut placed = VecDeque::from(self.place_chain(start, None, true, first_row));
        while let Some(shape) = placed.pop_front() {
            let Layers { leaving, arriving, .. } = self.layers;
            for (links, forward) in [(&arriving[shape], false), (&leaving[shape], true)] {
                for &link in links {
                    let (next, near) = (self.end(link, forward), self.row[shape].unwrap_or(0));
                    if self.row[next].is_none() {
                        placed.extend(self.place_chain(next, Some(link), forward, near));
                    }
                }
            }
        }
    }

    fn end(&self, link: usize, forward: bool) -> usize {
        if forward { self.links[link].1 } else { self.links[link].0 }
    }

    /// Gives one row to the longest run of new shapes from `start`, and to the links at its ends.
    fn place_chain(
        &mut self,
        start: usize,
        entry: Option<usize>,
        forward: bool,
        near: i32,
    ) -> Vec<usize> {
        let Layers { column, ahead, leaving, arriving, hanging } = self.layers;
        let (mut shapes, mut links, mut last) = (vec![start], Vec::from_iter(entry), start);
        loop {
            let onward = if forward { &leaving[last] } else { &arriving[last] };
            let best = onward.iter().min_by_key(|&&link| {
                let next = self.end(link, forward);
                (self.row[next].is_some(), Reverse(if forward { ahead } else { column }[next]))
            });
            let Some(&link) = best else { break };
            links.push(link);
            last = self.end(link, forward);
            if self.row[last].is_some() {
                break;
            }
            shapes.push(last);
        }
        let mut stretch = (column[start], column[start]);
        for &link in &links {
            let (from, to) = self.links[link];
            let spare = |end: usize| i32::from(self.row[end].is_some());
            stretch.0 = stretch.0.min(column[from] + spare(from));
            stretch.1 = stretch.1.max(column[to] - spare(to));
        }
        // Branches hang below the line, and side inputs come from above.
        let hung = || shapes.iter().flat_map(|&shape| &hanging[shape]);
        let cells = hung().map(|&(shape, side)| (side, (column[shape], column[shape])));
        let needs: Vec<_> = cells.chain([(0, stretch)]).collect();
        let row = self.take_rows(&needs, near, if forward { 1 } else { -1 });
        hung().for_each(|&(shape, side)| self.row[shape] = Some(row + side));
        shapes.iter().for_each(|&shape| self.row[shape] = Some(row));
        links.iter().for_each(|&link| self.track[link] = Some(row));
        shapes
    }

    fn is_free(&self, row: i32, (first, last): (i32, i32)) -> bool {
        self.taken.get(&row).is_none_or(|all| all.iter().all(|it| it.1 < first || it.0 > last))
    }

    /// Reserves the nearest row on one side where each stretch is free, at its offset from that row.
    fn take_rows(&mut self, needs: &[(i32, (i32, i32))], near: i32, side: i32) -> i32 {
        let fits =
            |row: &i32| needs.iter().all(|&(offset, stretch)| self.is_free(row + offset, stretch));
        let row = (0..).map(|distance| near + side * distance).find(fits).unwrap_or(near);
        for &(offset, stretch) in needs {
            self.taken.entry(row + offset).or_default().push(stretch);
        }
        row
    }

    fn track_of(&mut self, link: usize, cells: &[Cell]) -> i32 {
        let (from, to) = (cells[self.links[link].0], cells[self.links[link].1]);
        self.track[link].unwrap_or_else(|| match to.column - from.column {
            1 => to.row,
            0 if self.hangs(link) => to.row,
            2.. => self.take_rows(&[(0, (from.column + 1, to.column - 1))], from.row, 1),
            _ => self.take_rows(&[(0, (to.column, from.column))], from.row, 1),
        })
    }

    fn hangs(&self, link: usize) -> bool {
        let (from, to) = self.links[link];
        let holds = |host: usize, shape| self.layers.hanging[host].iter().any(|it| it.0 == shape);
        holds(from, to) || holds(to, from)
    }

    /// A link bends once, not twice, where the cells between its shape and its track are empty.
    fn ways(&self, cells: &[Cell], tracks: &[i32]) -> Vec<Way> {
        let filled: HashSet<_> = cells.iter().copied().collect();
        let mut stems = HashMap::new();
        let mut upright = |shape: usize, arrives: bool, track: i32, turns_back: bool| {
            let Cell { column, row } = cells[shape];
            let rows = if track < row { track..=row - 1 } else { row + 1..=track };
            let stem = || rows.clone().map(|row| Cell { column, row });
            let own = (shape, arrives);
            let open = |cell| !filled.contains(&cell) && *stems.get(&cell).unwrap_or(&own) == own;
            let fits = (turns_back || self.is_free(track, (column, column))) && stem().all(open);
            if fits {
                stems.extend(stem().map(|cell| (cell, own)));
            }
            fits && track != row
        };
        let way = |(&(from, to), &track): (&(usize, usize), &i32)| {
            let back = cells[to].column <= cells[from].column;
            Way {
                track,
                upright: [upright(from, false, track, back), upright(to, true, track, back)],
            }
        };
        self.links.iter().zip(tracks).map(way).collect()
    }
}
