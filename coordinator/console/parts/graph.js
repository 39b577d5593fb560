// A run's steps by level: cards joined by lines, or, where there are many, rows of chips.

import { h } from "../dom.js";
import { brief, counted, duration, percent } from "../format.js";
import { parameter } from "../place.js";
import { changed, changes, empty, mark, matcher } from "./common.js";
import { choose } from "./drawer.js";
import "./edges.js";
import { stageTime } from "./steps.js";

/** @typedef {import("./steps.js").Step} Step */

const MOST_CARDS = 40;
const ALPHABET = new Intl.Collator("en", { numeric: true });

/** @param {Step[]} all */
export function graph(all) {
  const matches = matcher();
  const steps = all.filter((step) => matches(step.name, step.state));
  if (steps.length === 0)
    return empty("Nothing matches", "Search by name, or by state: failed, running, done.");
  const dense = steps.length > MOST_CARDS;
  const chosen = steps.find(({ key }) => key === parameter("step"));
  const levels = arrange(steps);
  const tabStop = chosen ?? levels[0][0];

  /** @param {Step} step */
  const button = (step) => {
    const isNear = chosen && [...chosen.parents, ...chosen.children].includes(step);
    const attributes = {
      class: isNear && "near",
      "data-step": step.key,
      "aria-pressed": String(step === chosen),
      title: step.name,
      tabindex: step === tabStop ? 0 : -1,
      onclick: () => choose(step === chosen ? null : step.key),
    };
    return h(
      `button.step.${step.state}.${step.main.table ? "" : "flow"}`,
      attributes,
      dense ? chip(step) : card(step),
    );
  };
  const columns = levels.map((level) =>
    h(
      "div.level",
      { role: "group", "aria-label": `Level ${level[0].level}` },
      h(
        "h3",
        {},
        `Level ${level[0].level}`,
        dense && h("small", {}, counted(level.length, "step")),
      ),
      h("div.steps", {}, level.map(button)),
    ),
  );
  const lines = !dense && h("graph-edges", { edges: JSON.stringify(edges(steps, chosen)) });
  return h(
    "div.scroll",
    {},
    h(`div.graph.${dense ? "dense" : "roomy"}`, { onkeydown: move }, columns, lines),
  );
}

/**
 * The steps of each level, each near its parents.
 * @param {Step[]} steps
 */
function arrange(steps) {
  const byName = steps.toSorted((a, b) => ALPHABET.compare(a.name, b.name));
  const levels = [...Map.groupBy(byName, ({ level }) => level).values()];
  levels.sort((a, b) => a[0].level - b[0].level);
  if (steps.length > MOST_CARDS) return levels;
  /** @type {Map<Step, number>} */
  const heights = new Map();
  for (const side of /** @type {const} */ (["parents", "children", "parents"])) {
    /** @param {Step} step */
    const pull = (step) => {
      const known = step[side].flatMap((other) => heights.get(other) ?? []);
      return known.length ? known.reduce((a, b) => a + b) / known.length : (heights.get(step) ?? 0);
    };
    for (const level of side === "parents" ? levels : levels.toReversed()) {
      level.sort((a, b) => pull(a) - pull(b));
      level.forEach((step, index) => heights.set(step, index - (level.length - 1) / 2));
    }
  }
  return levels;
}

/**
 * Unless it touches the chosen step, a line is left out if others imply it or it is in a cycle.
 * @param {Step[]} steps
 * @param {Step | undefined} chosen
 * @returns {import("./edges.js").Edge[]}
 */
function edges(steps, chosen) {
  /** @param {Step} step */
  const shownParents = (step) => step.parents.filter((parent) => steps.includes(parent));
  /** @param {Step} step */
  const ancestors = (step) => {
    const found = new Set([step]);
    found.forEach((it) => shownParents(it).forEach((parent) => found.add(parent)));
    return [...found].filter(({ level }) => level < step.level);
  };
  return steps.flatMap((step) => {
    const earlier = shownParents(step).filter(({ level }) => level < step.level);
    const implied = new Set(earlier.flatMap(ancestors));
    return step.parents.flatMap((parent) => {
      const lit = step === chosen || parent === chosen;
      const isNeeded = earlier.includes(parent) && !implied.has(parent);
      return lit || isNeeded ? [{ from: parent.key, to: step.key, lit }] : [];
    });
  });
}

/** @param {Step} step */
function card({ name, state, main, stages, result, parents, level }) {
  const inCycle = parents.some((parent) => parent.level >= level);
  const attempts = Math.max(...stages.map((stage) => stage.attempts));
  const size = main.rows !== null && (main.rows === 1 ? "1 row" : `${brief(main.rows)} rows`);
  const method = main.diff?.algorithm ?? counted(main.nodes.length, "node");
  return [
    h(
      "span.line",
      {},
      mark(state),
      h("b", {}, name),
      inCycle && h("span.tag", { title: "Its foreign keys form a cycle" }, "cycle"),
      attempts > 1 && h("span.tag", { title: "Attempts" }, `×${attempts}`),
    ),
    h(
      "span.line.apart",
      {},
      result ? changes(result) : h("span.muted", {}, state === "done" ? "flow" : state),
      h("span.muted", {}, duration(stageTime(main))),
    ),
    h("span.line.apart.muted", {}, h("span", {}, size), h("span", {}, method)),
    main.state === "running" && h("i.progress", { style: `width: ${percent(main.progress)}` }),
  ];
}

/** @param {Step} step */
function chip({ name, state, result }) {
  return h(
    "span.line",
    {},
    mark(state),
    h("b", {}, name),
    result && changed(result) > 0 && changes(result),
  );
}

/**
 * An arrow key goes to the nearest step in its direction.
 * @param {KeyboardEvent & {target: HTMLElement, currentTarget: HTMLElement}} event
 */
function move(event) {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
    event.key
  ];
  if (!way || event.altKey || event.metaKey) return;
  event.preventDefault();
  const from = event.target.getBoundingClientRect();
  const ahead = [...event.currentTarget.querySelectorAll("button")].flatMap((button) => {
    const to = button.getBoundingClientRect();
    const [x, y] = [to.x - from.x, to.y - from.y];
    const [along, across] = [x * way[0] + y * way[1], Math.abs(x * way[1] + y * way[0])];
    return along > 1 ? [{ button, cost: along + 3 * across }] : [];
  });
  const next = ahead.sort((a, b) => a.cost - b.cost)[0]?.button;
  next?.focus();
  if (next && parameter("step")) next.click();
}
