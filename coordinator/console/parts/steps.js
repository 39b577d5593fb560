// A run's stages as people think of them: one step for each table and each part of a flow.

import { hasEnded } from "../api.js";

/**
 * @typedef {object} Step
 * @property {string} key The name of its first stage.
 * @property {string} name
 * @property {Stage} main The stage that does its work; of several copies, the furthest.
 * @property {Stage[]} stages With its copies and its check.
 * @property {string} state
 * @property {TableResult | undefined} result
 * @property {Step[]} parents
 * @property {Step[]} children
 * @property {number} level
 */

const BY_URGENCY = ["failed", "running", "retrying", "stopped", "waiting", "skipped", "done"];

/**
 * The API has three states. The others follow from the run's.
 * @param {Run} run
 * @param {Stage} stage
 */
export function stageState(run, stage) {
  if (stage.state !== "waiting") return stage.state;
  if (!hasEnded(run) && run.state !== "stopping") return stage.last_error ? "retrying" : "waiting";
  if (stage.last_error && run.error?.message.includes(stage.last_error.message)) return "failed";
  return stage.attempts > 0 ? "stopped" : "skipped";
}

/**
 * The state that most needs attention.
 * @param {string[]} states
 */
export function worst(states) {
  return BY_URGENCY.find((state) => states.includes(state)) ?? "waiting";
}

/**
 * How long a stage took, or has taken so far.
 * @param {Stage} stage
 */
export function stageTime({ state, start_time, elapsed }) {
  return state === "running" && start_time ? Math.max(0, Date.now() - start_time) : elapsed;
}

/**
 * @param {Run} run
 * @returns {Step[]}
 */
export function stepsOf(run) {
  const byId = new Map(run.stages.map((stage) => [stage.id, stage]));
  const results = new Map(run.tables.map((result) => [result.table, result]));
  /** @param {Stage} stage */
  const keyOf = (stage) =>
    stage.table ? `load ${stage.table}` : (byId.get(stage.copy_of ?? stage.id) ?? stage).name;

  /** @type {Map<string, Step>} */
  const steps = new Map();
  for (const [key, stages] of Map.groupBy(run.stages, keyOf)) {
    const copies = stages.filter(({ kind }) => kind !== "check");
    const main = copies.find(({ elapsed }) => elapsed !== null) ?? copies[0] ?? stages[0];
    const counted = stages.filter((stage) => stage === main || stage.kind === "check");
    const states = counted.map((stage) => stageState(run, stage));
    const name = main.table || key.replace(/^flow /, "");
    const [state, result, level] = [worst(states), results.get(main.table), main.level];
    steps.set(key, { key, name, main, stages, state, result, level, parents: [], children: [] });
  }
  for (const step of [...steps.values()].filter(isDrawn)) {
    const needs = step.stages.flatMap(({ needs }) => needs).flatMap((id) => byId.get(id) ?? []);
    const parents = new Set(needs.flatMap((stage) => steps.get(keyOf(stage)) ?? []));
    step.parents = [...parents].filter((parent) => parent !== step);
    step.parents.forEach((parent) => parent.children.push(step));
  }
  deepen([...steps.values()]);
  return [...steps.values()];
}

/**
 * Whether a step has a place in the graph. The others concern the whole run.
 * @param {Step} step
 */
export function isDrawn({ main }) {
  return main.table !== "" || main.kind === "flow";
}

/**
 * Moves each step behind the flows that it waits for. A cycle of tables stays on one level.
 * @param {Step[]} steps
 */
function deepen(steps) {
  const seen = new Set();
  /** @param {Step} step */
  const visit = (step) => {
    if (seen.has(step)) return;
    seen.add(step);
    for (const parent of step.parents) {
      visit(parent);
      const inCycle = parent.main.table && step.main.table && parent.main.level === step.main.level;
      if (!inCycle) step.level = Math.max(step.level, parent.level + 1);
    }
  };
  steps.forEach(visit);
}
