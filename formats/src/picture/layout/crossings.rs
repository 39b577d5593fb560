//! Routes the links from one band to another, through the gutters between the bands.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{Drawing, Figure, Point, Rect, straighten};

const GUTTER: i32 = 36;
const LANE: i32 = 10;
/// More links than this share lanes.
const MAX_LANES: i32 = 8;
/// The space that a passing link leaves beside shapes: with room for their labels, or the least.
const ROOMS: [i32; 2] = [30, 12];
/// This is enough to get from a small shape to the gap beside a wide column.
const WIDEST_DETOUR: i32 = 120;
/// The room for the lanes at the left of all bands.
pub const MARGIN: i32 = LANE * (MAX_LANES / 2 + 1);

/// The gutter under each band, and how many links run along it.
pub struct Gutters(Vec<i32>);

pub struct Crossing {
    pub link: usize,
    pub shapes: [usize; 2],
    pub bands: [usize; 2],
    /// The gutter beside each end's band, and the link's lane in it.
    lanes: [(usize, i32); 2],
}

impl Gutters {
    pub fn new(bands: usize) -> Self {
        Self(vec![0; bands])
    }

    pub fn add(&mut self, link: usize, shapes: [usize; 2], bands: [usize; 2]) -> Crossing {
        let [from, to] = bands;
        let (first, last) = if from < to { (from, to - 1) } else { (from - 1, to) };
        let mut lane = |gutter: usize| {
            self.0[gutter] += 1;
            (gutter, (self.0[gutter] - 1) % MAX_LANES)
        };
        let start = lane(first);
        let lanes = [start, if first == last { start } else { lane(last) }];
        Crossing { link, shapes, bands, lanes }
    }

    pub fn height(&self, gutter: usize) -> i32 {
        GUTTER + LANE * (self.0[gutter].clamp(1, MAX_LANES) - 1)
    }
}

/// The shapes of the bands that hold only a few sources, each with the first shape that it feeds.
/// They stand in a row, each above or below that shape.
pub fn senders(shapes: &[Figure], links: &[(usize, usize)]) -> HashMap<usize, usize> {
    let receivers: HashMap<_, _> = links.iter().rev().copied().collect();
    let receiving: HashSet<_> = links.iter().map(|&(_, to)| shapes[to].band).collect();
    let bands = (0..shapes.len()).into_group_map_by(|&shape| shapes[shape].band).into_iter();
    let bands =
        bands.filter(|(band, own)| !receiving.contains(band) && own.len() <= MAX_LANES as usize);
    let paired = |(_, own): (_, Vec<usize>)| {
        own.into_iter().map(|it| Some((it, *receivers.get(&it)?))).collect::<Option<Vec<_>>>()
    };
    bands.filter_map(paired).flatten().collect()
}

/// Routes a link straight where nothing is in the way; else through a gap, or round the left.
pub fn route(drawing: &Drawing, all: &[Crossing], crossing: &Crossing) -> Vec<Point> {
    let levels =
        crossing.lanes.map(|(at, lane)| drawing.bands[at].bottom() + GUTTER / 2 + LANE * lane);
    let [from, to] = crossing.shapes;
    let siblings: HashSet<_> =
        all.iter().filter(|it| it.shapes[0] == from).map(|it| it.link).collect();
    let strangers = drawing.routes.iter().enumerate().filter(|(link, _)| !siblings.contains(link));
    let uprights = strangers
        .flat_map(|(_, route)| route.windows(2))
        .filter(|it| it[0].0 == it[1].0)
        .collect_vec();
    let is_clear = |x: i32, a: i32, b: i32, room: i32| {
        let strip = |room| Rect {
            x: x - room,
            y: a.min(b) + 1,
            width: 2 * room,
            height: (a - b).abs() - 2,
        };
        !drawing.shapes.iter().any(|shape| shape.overlaps(&strip(room)))
            && !uprights.iter().any(|line| strip(LANE / 2).is_cut_by(line))
    };
    let half = |shape: usize, arrives: bool, level: i32| {
        let rect = drawing.shapes[shape];
        let ((x, edge), y) = (rect.facing(level), rect.middle().1);
        if is_clear(x, edge, level, LANE) {
            return vec![(x, edge), (x, level)];
        }
        let (side, step) = if arrives { (rect.x, -LANE) } else { (rect.right(), LANE) };
        let beside = || (2..=WIDEST_DETOUR / LANE).map(|steps| side + step * steps);
        let is_empty =
            |line: [Point; 2]| !drawing.shapes.iter().any(|shape| shape.is_cut_by(&line));
        let open = || {
            beside().filter(|&x| is_empty([(side, y), (x, y)]) && is_empty([(x, y), (x, level)]))
        };
        let own = open().find(|&x| is_clear(x, y, level, LANE / 2));
        let x = own.or_else(|| open().next()).unwrap_or(side + step * 2);
        vec![(side, y), (x, y), (x, level)]
    };
    let (mut points, end) = (half(from, false, levels[0]), half(to, true, levels[1]));
    let ends = [&end, &points].map(|half| half[half.len() - 1].0);
    let x = if crossing.bands[0].abs_diff(crossing.bands[1]) == 1 {
        ends[0]
    } else {
        let near =
            (1..12).flat_map(|steps| [ends[0] - 2 * LANE * steps, ends[1] + 2 * LANE * steps]);
        let inside = |x: &i32| (MARGIN + 2 * super::HEADER..drawing.bands[0].right()).contains(x);
        let ways = ROOMS.into_iter().cartesian_product(ends.into_iter().chain(near.filter(inside)));
        let round = MARGIN - LANE * (1 + crossing.lanes[0].1 % (MAX_LANES / 2));
        let cuts = |x: i32| {
            let (y, height) = (levels[0].min(levels[1]), (levels[0] - levels[1]).abs());
            let lines = drawing.routes.iter().flat_map(|route| route.windows(2));
            lines.filter(|line| Rect { x: x - 1, y, width: 2, height }.is_cut_by(line)).count()
        };
        let clear = ways.filter(|&(room, x)| is_clear(x, levels[0], levels[1], room));
        clear.map(|(_, x)| x).min_by_key(|&x| cuts(x)).unwrap_or(round)
    };
    points.extend(levels.map(|level| (x, level)));
    points.extend(end.into_iter().rev());
    straighten(points)
}
