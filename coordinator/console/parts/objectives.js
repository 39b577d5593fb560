// Objectives: whether each held, and how its measure has moved from run to run.

import { h, svg } from "../dom.js";
import { moment } from "../format.js";
import { address } from "../place.js";
import { badge, mark } from "./common.js";

/** @typedef {{run: Run, value: number, state: string, text: string}} Point */

export const RUNS_IN_A_TREND = 30;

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
    if (same?.measured == null) return [];
    return [{ run, value: same.measured, state: same.state, text: same.measured_text }];
  });
  const held = points.filter((point) => point.state === "met").length;
  return h(
    "article.panel.measure",
    {},
    h(
      "div.line.apart",
      {},
      h("h3", {}, objective.replace("<=", "≤").replace(">=", "≥")),
      badge(state),
    ),
    h("p.muted", { title: trace.join("\n") }, scope === "plan" ? "whole plan" : scope),
    h(
      "div.line.apart",
      {},
      h("strong", {}, result.measured_text || "–"),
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
        `The nearest that can hold is ${nearest}.`,
        conflicts.length > 0 && ` It conflicts with ${conflicts.join(", ")}.`,
      ),
  );
}

/**
 * A line through the points, each of which links to its run.
 * @param {Point[]} points
 * @param {number | null} target Drawn as a dashed line.
 */
export function trend(points, target) {
  const top = Math.max(target ?? 0, ...points.map(({ value }) => value)) || 1;
  /** @param {number} index */
  const x = (index) => `${points.length > 1 ? (100 * index) / (points.length - 1) : 100}%`;
  /** @param {number} value */
  const y = (value) => `${100 - (100 * value) / top}%`;
  const lines = points
    .slice(1)
    .map(({ value }, index) =>
      svg("line", { x1: x(index), y1: y(points[index].value), x2: x(index + 1), y2: y(value) }),
    );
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
    target !== null && svg("line.target", { x1: 0, x2: "100%", y1: y(target), y2: y(target) }),
    lines,
    dots,
  );
}
