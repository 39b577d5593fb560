// The business view of a plan: its process, and whether each objective held, run after run.

import { hasEnded } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { changed, empty, panel, pending, runLink, runTime, when } from "../parts/common.js";
import "../parts/diagram.js";
import { RUNS_IN_A_TREND, objectiveCard, tally, trend } from "../parts/objectives.js";
import { parameter } from "../place.js";
import { ALL_RUNS, runTable, watchRuns } from "./runs.js";

const RUNS_LISTED = 10;

/** @returns {import("../parts/common.js").Page} */
export function planPage() {
  const [name, id] = [parameter("name"), parameter("run")];
  const answer = watchRuns({ plan: name, limit: id ? ALL_RUNS : 2 * RUNS_IN_A_TREND });
  const runs = answer.data;
  if (!runs) return { title: name, content: pending(answer) };
  const loads = runs.filter((run) => run.action === "load" && !run.dry_run && hasEnded(run));
  const shown = runs.find((run) => run.id === id) ?? loads[0] ?? runs[0];
  if (!shown) return { title: name, content: empty(`No run of ${name} is kept`) };

  const past = loads
    .filter((run) => run.submit_time <= shown.submit_time)
    .slice(0, RUNS_IN_A_TREND)
    .reverse();
  const succeeded = past.filter((run) => run.state === "succeeded");
  const verdicts = JSON.stringify(shown.objectives);
  const content = [
    h(
      "div.heading",
      {},
      h(
        "div",
        {},
        h("div.line", {}, h("h1", {}, name), tally(shown.objectives)),
        h(
          "p.about",
          {},
          h("span", {}, "As of run ", runLink(shown.id)),
          when(shown.submit_time),
          h("span", {}, shown.warehouse),
        ),
      ),
    ),
    h(
      "div.measures",
      {},
      shown.objectives.map((objective) => objectiveCard(objective, past)),
    ),
    panel(
      "Process",
      h("span.muted", {}, "Solid lines carry rows; dashed ones, such as foreign keys, do not"),
      h("process-diagram.scroll", {
        run: shown.id,
        verdicts,
        tabindex: 0,
        role: "group",
        "aria-label": "Process diagram",
      }),
    ),
    h(
      "div.measures",
      {},
      measure("Time", succeeded, (run) => runTime(run) ?? 0, duration),
      measure("Changes", succeeded, (run) => changed(run.total), count),
    ),
    panel("Latest runs", null, runTable(runs.slice(0, RUNS_LISTED))),
  ];
  return { title: name, content };
}

/**
 * A trend that every plan has.
 * @param {string} title
 * @param {Run[]} runs Oldest first.
 * @param {(run: Run) => number} of
 * @param {(value: number) => string} format
 */
function measure(title, runs, of, format) {
  const points = runs.map((run) => ({
    run,
    value: of(run),
    state: run.state,
    text: format(of(run)),
  }));
  return (
    points.length > 1 &&
    h(
      "article.panel.measure",
      {},

      h("h3", {}, title),
      h("div.line", {}, h("strong", {}, points.at(-1)?.text)),
      trend(points, null),
      h("p.muted", {}, `Over ${counted(points.length, "successful run")}`),
    )
  );
}
