// Every plan that has a run, with how its runs and objectives have fared.

import { h } from "../dom.js";
import { duration, moment } from "../format.js";
import {
  badge,
  empty,
  finder,
  matcher,
  numeric,
  pending,
  runTime,
  table,
  when,
} from "../parts/common.js";
import { RUNS_IN_A_TREND, tally } from "../parts/objectives.js";
import { address } from "../place.js";
import { ALL_RUNS, noRuns, watchRuns } from "./runs.js";

/** @returns {import("../parts/common.js").Page} */
export function plansPage() {
  const answer = watchRuns({ limit: ALL_RUNS });
  const matches = matcher();
  const plans = [...Map.groupBy(answer.data ?? [], ({ plan }) => plan)];
  const found = plans.filter(([name]) => matches(name)).sort(([a], [b]) => a.localeCompare(b));
  const headings = [
    "Plan",
    "Last run",
    "Objectives",
    "Recent runs, by time taken",
    numeric("Time", "Submitted"),
  ];
  const list =
    found.length > 0
      ? table(headings, found.map(row))
      : plans.length > 0
        ? empty("No plan matches")
        : noRuns();
  const content = [
    h("div.heading", {}, h("h1", {}, "Plans"), finder("Plan")),
    h("section.panel", {}, answer.data ? list : pending(answer)),
  ];
  return { title: "Plans", content };
}

/** @param {[string, Run[]]} plan With its runs, newest first. */
function row([name, runs]) {
  const [last] = runs;
  const recent = runs.slice(0, RUNS_IN_A_TREND).reverse();
  const longest = Math.max(1, ...recent.map((run) => runTime(run) ?? 0));
  const bars = recent.map((run) =>
    h(`a.${run.state}`, {
      href: address("run", { id: run.id }),
      title: `${run.state}, ${moment(run.submit_time)}`,
      style: `height: ${20 + (80 * (runTime(run) ?? 0)) / longest}%`,
      tabindex: -1,
    }),
  );
  return h(
    "tr",
    {},
    h(
      "td.name",
      {},
      h("a.strong", { href: address("plan", { name }) }, name),
      h("small", {}, last.warehouse),
    ),
    h("td", {}, h("a", { href: address("run", { id: last.id }) }, badge(last.state))),
    h("td", {}, runs.map(({ objectives }) => tally(objectives)).find(Boolean)),
    h("td", {}, h("span.history", {}, bars)),
    h("td.number", {}, duration(runTime(last))),
    h("td.number.muted", {}, when(last.submit_time)),
  );
}
