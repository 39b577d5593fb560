// Objectives: whether each held, and how its measure has moved from run to run.

import { h, svg } from "../dom.js";
import { moment, sentence } from "../format.js";
import { address } from "../place.js";
import { badge, mark } from "./common.js";

/** @typedef {{run: Run, value: number | null, state: string, text: string}} Point */

export const RUNS_IN_A_TREND = 30;
const FAR_OFF = 5;

/** @param {string} objective */
export function worded(objective) {
  return objective.replace("<=", "≤").replace(">=", "≥");
}

/**
 * Such as "3 of 4 met".
 * @param {Objective[]} objectives
 */
export function tally(objectives) {
  const judged = objectives.filter(({ state }) => state === "met" || state === "missed");
  const met = judged.filter(({ state }) => state === "met").length;
  const state = met === judged.length ? "met" : "missed";
  return judged.length > 0 && h("span.line", {}, mark(state), `${met} of ${judged.length} met`);
}

/**
 * @param {Objective} result
 * @param {Run[]} runs Oldest first.
 */
export function objectiveCard(result, runs) {
  const { objective, scope, state, target, nearest, conflicts, trace } = result;
  const points = runs.flatMap((run) => {
    const same = run.objectives.find((it) => it.objective === objective && it.scope === scope);
    if (!same || (same.measured === null && same.state !== "missed")) return [];
    return [{ run, value: same.measured, state: same.state, text: same.measured_text }];
  });
  const owner = scope.replace(/^node (.*)\.apply$/, "table $1");
  const held = points.filter((point) => point.state === "met").length;
  return h(
    "article.panel.measure",
    {},
    h(
      "div.line.apart.muted",
      { title: trace.join("\n") },
      h("span.scope", {}, scope === "plan" ? "Whole plan" : sentence(owner)),
      badge(state),
    ),
    h("h3", {}, worded(objective)),
    h(
      "div.line.apart",
      {},
      h(`strong.${result.measured === null ? "muted" : ""}`, {}, result.measured_text || "–"),
      result.estimate_text && h("span.muted", {}, `expected ${result.estimate_text}`),
    ),
    points.length > 0 && [
      trend(points, target),
      h("p.muted", {}, `Met in ${held} of the last ${points.length}`),
    ],
    nearest &&
      h(
        "p.note",
        {},
        `The nearest that can hold is ${worded(nearest)}.`,
        conflicts.length > 0 && ` It conflicts with ${conflicts.join(", ")}.`,
      ),
  );
}

/**
 * A line through the points, each of which links to its run. One without a value lies on top.
 * @param {Point[]} points
 * @param {number | null} target A dashed line, unless it is so far off that all else would be flat.
 */
export function trend(points, target) {
  const highest = Math.max(0, ...points.map(({ value }) => value ?? 0));
  const limit = target !== null && (target <= FAR_OFF * highest || highest === 0) ? target : null;
  const top = Math.max(limit ?? 0, highest) || 1;
  /** @param {number} index */
  const x = (index) => `${points.length > 1 ? (100 * index) / (points.length - 1) : 100}%`;
  /** @param {number | null} value */
  const y = (value) => `${100 - (100 * (value ?? top)) / top}%`;
  const measured = points.flatMap(({ value }, index) =>
    value === null ? [] : [[x(index), y(value)]],
  );
  const lines = measured.slice(1).map(([x2, y2], index) => {
    const [x1, y1] = measured[index];
    return svg("line", { x1, y1, x2, y2 });
  });
  const dots = points.map(({ run, value, state, text }, index) =>
    svg(
      "a",
      { href: address("run", { id: run.id }), tabindex: -1 },
      svg("title", {}, `${text}, ${state}, ${moment(run.submit_time)}`),
      svg(`circle.${state}`, { cx: x(index), cy: y(value), r: 3.5 }),
    ),
  );
  return svg(
    "svg.trend",
    { role: "img", "aria-label": points.map(({ text }) => text).join(", ") },
    svg("line.floor", { x1: 0, x2: "100%", y1: "100%", y2: "100%" }),
    limit !== null && svg("line.target", { x1: 0, x2: "100%", y1: y(limit), y2: y(limit) }),
    lines,
    dots,
  );
}
