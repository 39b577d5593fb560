// The workers, the schedules, and the runs that have not ended.

import { watch } from "../api.js";
import { h } from "../dom.js";
import { count, counted, size } from "../format.js";
import {
  badge,
  empty,
  meter,
  numeric,
  panel,
  pending,
  runLink,
  table,
  when,
} from "../parts/common.js";
import { address } from "../place.js";
import { ALL_RUNS, runTable, watchRuns } from "./runs.js";

/** @returns {import("../parts/common.js").Page} */
export function clusterPage() {
  /** @type {import("../api.js").Answer<Cluster>} */
  const answer = watch("cluster", () => 1000);
  const queue = watchRuns({ active: "true", limit: ALL_RUNS }).data?.toReversed() ?? [];
  if (!answer.data) return { title: "Cluster", content: pending(answer) };
  const { build, embedded, workers, schedules } = answer.data;
  const about = [
    embedded &&
      h(
        "span",
        {},
        "Embedded: each command brings a worker of its own. The one below reads tables and retries runs.",
      ),
    h("span.id", {}, `Build ${build}`),
  ];
  /** @type {(items: unknown[], noun: string) => HTMLElement} */
  const sized = (items, noun) =>
    h("span.muted", {}, items.length > 0 && counted(items.length, noun));
  const content = [
    h("div.heading", {}, h("div", {}, h("h1", {}, "Cluster"), h("p.about", {}, about))),
    panel("Workers", sized(workers, "worker"), workerTable(workers)),
    panel(
      "Queue",
      sized(queue, "run"),
      queue.length > 0 ? runTable(queue) : empty("Nothing is running or waiting"),
    ),
    !embedded && panel("Schedules", sized(schedules, "plan"), scheduleTable(schedules)),
  ];
  return { title: "Cluster", content };
}

/** @param {ClusterWorker[]} workers */
function workerTable(workers) {
  if (workers.length === 0)
    return empty("No worker is attached", "Start one with ", h("code", {}, "lockstep worker"), ".");
  const body = workers.map((worker) =>
    h(
      "tr",
      {},
      h("td", {}, badge(worker.state)),
      h("td.strong", {}, worker.url),
      h("td.id.muted", {}, worker.build),
      h("td.number", {}, count(worker.cores)),
      h("td.number", {}, count(worker.stages)),
      h(
        "td.number",
        {},
        size(worker.reserved_bytes),
        h("span.muted", {}, ` of ${size(worker.memory_bytes)}`),
      ),
      h("td.wide", {}, meter(worker.reserved_bytes / worker.memory_bytes, "Memory reserved")),
    ),
  );
  return table(
    ["State", "Worker", "Build", numeric("Cores", "Stages", "Memory reserved"), ""],
    body,
  );
}

/** @param {Schedule[]} schedules */
function scheduleTable(schedules) {
  if (schedules.length === 0)
    return empty(
      "No plan is scheduled",
      "Register one with ",
      h("code", {}, "lockstep schedule add PLAN"),
      ".",
    );
  const body = schedules.map((schedule) =>
    h(
      "tr",
      {},
      h(
        "td.name",
        {},
        h("a.strong", { href: address("plan", { name: schedule.plan }) }, schedule.plan),
      ),
      h("td.prose", {}, schedule.rule, h("small", {}, schedule.reason)),
      h(
        "td",
        {},
        schedule.streams.map((stream) => h("span.tag", {}, stream)),
      ),
      h("td", {}, schedule.last_run_id && runLink(schedule.last_run_id)),
      h("td.number", {}, count(schedule.runs)),
      h("td.number", {}, when(schedule.next_time)),
    ),
  );
  return table(["Plan", "When", "Event streams", "Last run", numeric("Runs", "Next run")], body);
}
