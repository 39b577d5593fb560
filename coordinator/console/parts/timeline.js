// Every stage of a run as a row, with a bar for the time of its last attempt.

import { h } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { adjust, parameter } from "../place.js";
import { changes, mark, matcher, numeric, runTime, table } from "./common.js";
import { stageState, stageTime } from "./steps.js";

const FIRST_ROWS = 60;

/**
 * @param {Run} run
 * @param {import("./steps.js").Step[]} steps
 */
export function timeline(run, steps) {
  const matches = matcher();
  const span = Math.max(runTime(run) ?? 0, 1);
  const found = steps
    .flatMap((step) => step.stages.map((stage) => ({ step, stage, state: stageState(run, stage) })))
    .filter(({ stage, state }) => matches(stage.name, state));
  const bySlowest = parameter("order") === "slowest";
  /** @param {Stage} stage */
  const rank = (stage) =>
    bySlowest ? -(stageTime(stage) ?? 0) : (stage.start_time ?? Number.MAX_VALUE);
  found.sort((a, b) => rank(a.stage) - rank(b.stage));
  const shown = parameter("stages") === "all" ? found : found.slice(0, FIRST_ROWS);

  // An attempt that did not finish has no time of its own, and lasted until about then.
  const stopTime = run.stages.find(({ kind }) => kind === "abandon")?.start_time ?? 0;
  const body = shown.map(({ step, stage, state }) => {
    const result = stage === step.main ? step.result : undefined;
    const [start, time] = [(stage.start_time ?? 0) - (run.start_time ?? 0), stageTime(stage)];
    const length = time ?? Math.max(0, stopTime - (stage.start_time ?? stopTime));
    const style = `left: ${percent(Math.min(start / span, 1))}; width: ${percent(length / span)}`;
    return h(
      "tr",
      {},
      h(
        "td.name",
        {},
        h(
          "button.plain",
          { onclick: () => adjust({ step: step.key }) },
          mark(state),
          h("span", {}, stage.name),
        ),
      ),
      h("td.number", {}, stage.rows !== null && count(stage.rows)),
      h("td", {}, result && changes(result)),
      h("td.muted", {}, stage.diff?.algorithm),
      h("td.muted", {}, stage.worker.replace(/^https?:\/\//, "")),
      h(
        `td.number.${stage.attempts > 1 ? "update" : "muted"}`,
        {},
        stage.attempts > 0 && count(stage.attempts),
      ),
      h("td.number", {}, duration(time)),
      h(
        "td.lane",
        {},
        h("div", {}, stage.start_time !== null && h(`i.${state}.${stage.kind}`, { style })),
      ),
    );
  });
  const order = {
    onclick: () => adjust({ order: bySlowest ? null : "slowest" }),
    title: "Slowest first",
  };
  const headings = [
    "Stage",
    numeric("Rows"),
    "Changes",
    "Algorithm",
    "Worker",
    numeric("Attempts"),
    h("th.number", { "aria-sort": bySlowest && "descending" }, h("button.plain", order, "Time")),
    h(
      "th.axis",
      {},
      h(
        "div",
        {},
        [0, 0.5, 1].map((at) => h("span", {}, at ? duration(span * at) : "0")),
      ),
    ),
  ];
  const showAll = { onclick: () => adjust({ stages: "all" }) };
  return [
    h("div.timeline", {}, table(headings, body)),
    shown.length < found.length &&
      h("footer", {}, h("button", showAll, `Show all ${count(found.length)} stages`)),
  ];
}
