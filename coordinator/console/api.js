// Calls the coordinator. A page asks for what it needs each time that it is drawn, and is drawn
// again when an answer comes. What no page asks for any more is dropped.

import { redraw } from "./place.js";

/** @typedef {{kind: string, message: string, hint?: string | null, status: number}} Problem */
/**
 * @template T
 * @typedef {{data?: T, problem?: Problem}} Answer
 */
/** @typedef {Answer<any> & {stop: AbortController, wanted: boolean}} Subscription */

const TOKEN = "lockstep-token";
const AFTER_A_PROBLEM = 3000;

/** @type {Map<string, Subscription>} */
const subscriptions = new Map();

export function headers() {
  const token = sessionStorage.getItem(TOKEN);
  return { "Lockstep-Console": "1", ...(token && { Authorization: `Bearer ${token}` }) };
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * Keeps the token until the tab is closed.
 * @param {string | null} token
 */
export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
  subscriptions.forEach(({ stop }) => stop.abort());
  subscriptions.clear();
  redraw();
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Answer<any>>}
 */
export async function call(path, options) {
  try {
    const response = await fetch(`console/api/${path}`, { ...options, headers: headers() });
    const isOurs = response.headers.get("Content-Type") === "application/json";
    const isMalformed = !isOurs && [400, 404].includes(response.status);
    const body = isMalformed
      ? { kind: "input", message: "this address names nothing" }
      : await response.json();
    return response.ok ? { data: body } : { problem: { ...body, status: response.status } };
  } catch {
    return { problem: { kind: "retry", message: "the coordinator does not answer", status: 503 } };
  }
}

/**
 * The newest answer. It keeps its data through a later problem.
 * @template T
 * @param {string} path
 * @param {(data: T) => number | null} pause Milliseconds until it is asked for again, if ever.
 * @returns {Answer<T>}
 */
export function watch(path, pause) {
  let subscription = subscriptions.get(path);
  if (!subscription) {
    subscription = { stop: new AbortController(), wanted: true };
    subscriptions.set(path, subscription);
    void follow(path, subscription, pause);
  }
  subscription.wanted = true;
  return subscription;
}

/**
 * @param {string} path
 * @param {Subscription} subscription
 * @param {(data: any) => number | null} pause
 */
async function follow(path, subscription, pause) {
  const { signal } = subscription.stop;
  while (!signal.aborted) {
    const { data, problem } = await call(path, { signal });
    if (signal.aborted) return;
    Object.assign(subscription, { problem }, !problem && { data });
    redraw();
    const wait = problem ? (problem.kind === "retry" ? AFTER_A_PROBLEM : null) : pause(data);
    if (wait === null) return;
    await new Promise((resume) => setTimeout(resume, wait));
    // No frame comes while the tab is hidden.
    await new Promise(requestAnimationFrame);
  }
}

/** Ends a drawing. Gives the problems of the answers that it used. */
export function endDrawing() {
  for (const [path, subscription] of subscriptions) {
    if (!subscription.wanted) {
      subscription.stop.abort();
      subscriptions.delete(path);
    }
    subscription.wanted = false;
  }
  return [...subscriptions.values()].flatMap(({ problem }) => problem ?? []);
}

/** @param {string} id */
export function runPath(id) {
  return `runs/${encodeURIComponent(id)}`;
}

/** @param {Run} run */
export function hasEnded(run) {
  return ["succeeded", "failed", "cancelled"].includes(run.state);
}
