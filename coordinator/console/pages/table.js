// One warehouse table: what each run changed, and a sample of the cells. A worker reads both.

import { hasEnded, runPath, watch } from "../api.js";
import { h } from "../dom.js";
import { count, counted, moment, percent, sentence } from "../format.js";
import {
  OPERATIONS,
  changeBar,
  changed,
  changes,
  empty,
  panel,
  pending,
  prose,
  rows,
  runLink,
  table,
  value,
} from "../parts/common.js";
import { here, parameter, query } from "../place.js";
import { rowAddress, rowFinder } from "./row.js";

const COLUMNS_SHOWN = 12;
const WHILE_RUNNING = 1000;

/**
 * @param {{entry?: number, before?: string}} question
 * @returns {import("../api.js").Answer<any>}
 */
function ask(question) {
  const about = query({ name: parameter("name"), ...question });
  return watch(`${runPath(parameter("run"))}/table${about}`, () => null);
}

/** @returns {import("../parts/common.js").Page} */
export function tablePage() {
  const name = parameter("name");
  /** @type {import("../api.js").Answer<TableHistory>} */
  const answer = ask({ before: parameter("before") });
  const pause = (/** @type {Run} */ run) => (hasEnded(run) ? null : WHILE_RUNNING);
  const origin = watch(runPath(parameter("run")), pause);
  const history = answer.data;
  const about = history &&
    history.key.length > 0 && [
      h("span", {}, "Key ", h("code", {}, history.key.join(", "))),
      h("span", {}, counted(history.columns, "column")),
      history.versioned && h("span", {}, "Keeps versions"),
    ];
  const heading = h(
    "div.heading",
    {},
    h(
      "div",
      {},
      h("h1", {}, name),
      h("p.about", {}, h("span", {}, "In the warehouse of run ", runLink(parameter("run"))), about),
    ),
    history && history.key.length > 0 && rowFinder(history.key),
  );
  const content =
    history && origin.data
      ? body(history, origin.data)
      : h("section.panel", {}, history ? pending(origin) : pending(answer));
  return { title: name, content: [heading, content] };
}

/**
 * Why a run has no rows to show.
 * @param {Run} run
 */
function uncommitted(run) {
  if (run.dry_run) return "This was a dry run, so the warehouse holds none of its rows";
  if (!hasEnded(run)) return "This run has not committed yet";
  return "No commit of this run is known, so there are no rows of it to show";
}

/**
 * Shows the rows of another run only once the user has chosen it, and then says so.
 * @param {TableHistory} history
 * @param {Run} run The run that the user came from.
 */
function body({ entries, before }, run) {
  const wanted = Number(parameter("entry")) || run.ledger_entry;
  const chosen = entries.find(({ number }) => number === wanted);
  // A first load would dwarf the rest.
  const later = entries.filter(({ counts }) => rows(counts) > counts.inserted);
  const most = Math.max(1, ...later.map(({ counts }) => changed(counts)));
  const list = entries.map(({ number, time, action, counts }) =>
    h(
      "a",
      { href: here({ entry: number }), "aria-current": number === wanted && "true" },
      h(
        "span.line.apart",
        {},
        h(
          "span.line",
          {},
          h("b", {}, `Run ${number}`),
          action.entry !== undefined && h("span.tag", {}, `undo of ${action.entry}`),
          action.kind === "erase" && h("span.tag", {}, "erasure"),
        ),
        changes(counts),
      ),
      h(
        "span.line.apart.muted",
        {},
        h("span", {}, moment(time)),
        action.kind === "load" && h("span", {}, counted(rows(counts), "row")),
      ),
      changeBar(counts, most),
    ),
  );
  const pages = [
    parameter("before") && h("a.button", { href: here({ before: null, entry: null }) }, "Newest"),
    before !== null && h("a.button", { href: here({ before, entry: null }) }, "Older"),
  ].filter(Boolean);
  return h(
    "div.split",
    {},
    panel(
      "Changes per run",
      null,
      h(
        "nav.entries",
        { "aria-label": "Runs in the ledger" },
        list.length > 0 ? list : empty("No run has committed this table"),
      ),
      pages.length > 0 && h("footer", {}, pages),
    ),
    h(
      "div.stack",
      {},
      wanted !== run.ledger_entry &&
        h("p.note", {}, `These are the changes of run ${wanted}, not of the run you came from.`),
      chosen?.notes.map((note) => h("p.note", {}, prose(sentence(note)))),
      wanted ? sample(wanted, chosen?.counts) : h("section.panel", {}, empty(uncommitted(run))),
    ),
  );
}

/**
 * @param {number} entry
 * @param {Counts | undefined} counts
 */
function sample(entry, counts) {
  if (counts && changed(counts) === 0)
    return h("section.panel", {}, empty(`Run ${entry} changed no row of this table`));
  /** @type {import("../api.js").Answer<TableChanges>} */
  const answer = ask({ entry });
  if (!answer.data) return h("section.panel", {}, pending(answer));
  const { key, columns, examples } = answer.data;
  const groups = Map.groupBy(examples, ({ operation }) => operation.toLowerCase());
  const [insert, update, remove] = OPERATIONS;
  const lists = [update, insert, remove].map(({ field, look }) => {
    const shown = groups.get(look);
    if (!shown) return null;
    const isPart = counts && counts[field] > shown.length;
    const size = isPart
      ? `${shown.length} of ${count(counts[field])} rows`
      : counted(shown.length, "row");
    return panel(
      sentence(field),
      h("span.muted", {}, size),
      (look === "update" ? cells : wholeRows)(key, shown),
    );
  });
  return [columns.length > 0 && perColumn(columns), lists];
}

/** @param {[string, number][]} columns The most changed first. */
function perColumn(columns) {
  const bars = columns
    .slice(0, COLUMNS_SHOWN)
    .map(([name, cells]) => [
      h("dt", {}, name),
      h("dd.number", {}, count(cells)),
      h(
        "dd",
        {},
        h("span.bar", {}, h("i.update", { style: `width: ${percent(cells / columns[0][1])}` })),
      ),
    ]);
  const more =
    columns.length > COLUMNS_SHOWN &&
    h("span.muted", {}, `${COLUMNS_SHOWN} of ${count(columns.length)} columns`);
  return panel("Changed cells per column", more, h("dl.columns", {}, bars));
}

/**
 * Each cell leads to the row's timeline.
 * @param {(string | null)[]} key
 * @param {number} rowspan
 */
function keyCells(key, rowspan) {
  return key.map((text) =>
    h("td.key", { rowspan }, h("a", { href: rowAddress(key) }, value(text))),
  );
}

/**
 * A line for each changed cell.
 * @param {string[]} key
 * @param {Example[]} examples
 */
function cells(key, examples) {
  const body = examples.map((example) => {
    const lines = example.cells.map((cell) => [
      h("td.muted", {}, cell.column),
      h("td", {}, h("del", {}, value(cell.old))),
      h("td.wide", {}, h("ins", {}, value(cell.new))),
    ]);
    if (example.more > 0) lines.push([h("td.muted", { colspan: 3 }, `and ${example.more} more`)]);
    return lines.map((line, index) =>
      h(
        "tr",
        { class: index > 0 && "continued" },
        index === 0 && keyCells(example.key, lines.length),
        line,
      ),
    );
  });
  return table([...key, "Column", "Before", "After"], body);
}

/**
 * An example leaves out its NULL cells, and those past its first few.
 * @param {string[]} key
 * @param {Example[]} examples
 */
function wholeRows(key, examples) {
  const fullestFirst = examples.toSorted((a, b) => b.cells.length - a.cells.length);
  const columns = [...new Set(fullestFirst.flatMap((it) => it.cells.map(({ column }) => column)))];
  const hasMore = examples.some(({ more }) => more > 0);
  const body = examples.map((example) =>
    h(
      "tr",
      {},
      keyCells(example.key, 1),
      columns.map((name) => {
        const cell = example.cells.find(({ column }) => column === name);
        return h("td", {}, cell ? value(cell.new ?? cell.old) : example.more === 0 && value(null));
      }),
      hasMore && h("td.muted", {}, example.more > 0 && `and ${example.more} more`),
    ),
  );
  return table([...key, ...columns, hasMore && ""], body);
}
